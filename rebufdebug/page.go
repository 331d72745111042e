package rebufdebug

import (
	_ "embed"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"sync"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/pool"
)

//go:embed page.html
var pageSource string

// page escapes every value that it writes. No function of its returns markup.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"bytes":       formatBytes[uint64],
		"intBytes":    formatBytes[int],
		"int64Bytes":  formatBytes[int64],
		"count":       formatCount,
		"percent":     percent,
		"share":       formatShare,
		"reasons":     reasons,
		"usedClasses": usedClasses,
	}).Parse(pageSource))
})

func formatBytes[N int | int64 | uint64](n N) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	const prefixes = "KMGTPE"
	value, prefix := float64(n)/(1<<10), 0
	for ; value >= 1<<10; prefix++ {
		value /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", value, prefixes[prefix])
}

// formatCount separates the thousands.
func formatCount(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func percent(part, whole uint64) string { return formatShare(float64(part) / float64(max(whole, 1))) }

func formatShare(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// reasons says why a method's calls were abandoned, or returns "" if none was.
func reasons(a rebuf.AbandonStats) string {
	var found []string
	for _, reason := range []struct {
		calls uint64
		text  string
	}{
		{a.Failed, "failed"},
		{a.Canceled, "cancelled"},
		{a.Requested, "by Abandon, or Keep of an unknown message"},
		{a.Disabled, "by the kill switch"},
		{a.OtherCodec, "had another codec or a replaced response"},
		{a.Overflowed, "overflowed their scope"},
		{a.UnscopedHandler, "made in an unscoped handler"},
	} {
		if reason.calls > 0 {
			found = append(found, formatCount(reason.calls)+" "+reason.text)
		}
	}
	return strings.Join(found, "; ")
}

func usedClasses(classes []pool.ClassStats) (used []pool.ClassStats) {
	for _, class := range classes {
		if class != (pool.ClassStats{Size: class.Size}) {
			used = append(used, class)
		}
	}
	return used
}
