package address

import "unsafe"

// String returns a string that names the same memory as b, and keeps it alive.
// Nobody may write to b afterwards.
func String(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}
