package compress_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf/compress/internal/compresstest"
)

// The runtime ends the process if a channel or a WaitGroup that belongs to a synctest
// bubble is used outside that bubble.
func TestStateMovesBetweenBubbles(t *testing.T) {
	// A short message, one of several blocks and a failed one take different paths.
	texts := [][]byte{compresstest.Text(1, 1000), compresstest.Text(2, 600<<10)}
	for _, f := range formats {
		for _, places := range []string{"bubble outside", "bubble bubble outside", "outside bubble outside bubble", "future outside"} {
			t.Run(f.name+"/"+places, func(t *testing.T) {
				c := f.fresh(t)
				use := func(t *testing.T) {
					for _, text := range texts {
						message := compresstest.Compress(t, c, text)
						compresstest.WantError(t, c, message[:len(message)-1], "unexpected EOF")
						compresstest.WantContent(t, c, message, text)
					}
				}
				for place := range strings.FieldsSeq(places) {
					switch place {
					case "outside":
						use(t)
					case "bubble":
						synctest.Test(t, use)
					case "future":
						synctest.Test(t, func(t *testing.T) {
							time.Sleep(100 * 365 * 24 * time.Hour) // moves the fake clock past the real one
							use(t)
						})
					}
				}
			})
		}
	}
}
