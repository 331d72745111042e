// Package sizes reads and writes byte counts, and mixes of them.
package sizes

import (
	"fmt"
	"strconv"
	"strings"
)

// Longer suffixes come first, because each of them also ends in "b".
var units = []struct {
	suffix string
	bytes  int64
}{
	{"kib", 1 << 10}, {"mib", 1 << 20}, {"gib", 1 << 30},
	{"kb", 1e3}, {"mb", 1e6}, {"gb", 1e9},
	{"b", 1},
}

// Parse reads a count such as 33000, 32KiB or 1mb, of at most limit bytes.
func Parse(text string, limit int) (int, error) {
	digits, unit := strings.ToLower(strings.TrimSpace(text)), int64(1)
	for _, u := range units {
		if rest, ok := strings.CutSuffix(digits, u.suffix); ok {
			digits, unit = strings.TrimSpace(rest), u.bytes
			break
		}
	}
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, fmt.Errorf("%q is not a size: want a whole number with an optional unit, such as 33000, 32KiB or 1MiB", text)
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count > int64(limit)/unit {
		return 0, fmt.Errorf("%q is above the limit of %s", text, Format(limit))
	}
	return int(count * unit), nil
}

// Format writes n exactly, in the largest binary unit that divides it.
func Format(n int) string {
	switch {
	case n == 0:
		return "0B"
	case n%(1<<30) == 0:
		return fmt.Sprintf("%dGiB", n>>30)
	case n%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%dKiB", n>>10)
	}
	return fmt.Sprintf("%dB", n)
}
