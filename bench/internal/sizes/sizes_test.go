package sizes

import (
	"slices"
	"strings"
	"testing"
)

func TestParseMix(t *testing.T) {
	for _, test := range []struct {
		text, name string
		sizes      []int
	}{
		{"0", "0B", []int{0}},
		{"1b", "1B", []int{1}},
		{"33000", "33000B", []int{33000}},
		{"32768", "32KiB", []int{32768}},
		{"32kIb", "32KiB", []int{32768}},
		{"1 MIB", "1MiB", []int{1 << 20}},
		{"33kB", "33000B", []int{33000}},
		{"1MiB:1+1kib:3", "1MiB:1+1KiB:3", []int{1024, 1024, 1024, 1 << 20}},
		{"1+2", "1B:1+2B:1", []int{1, 2}},
	} {
		for _, text := range []string{test.text, test.name} {
			mix, err := ParseMix(text)
			if err != nil || mix.String() != test.name || !slices.Equal(mix.Sizes(), test.sizes) || mix.Max() != slices.Max(test.sizes) {
				t.Errorf("ParseMix(%q) = %s with %v, %v; want %s with %v", text, mix, mix.Sizes(), err, test.name, test.sizes)
			}
		}
	}
}

func TestRangeIsLogUniform(t *testing.T) {
	mix, err := ParseMix("1kib..16KiB")
	if err != nil {
		t.Fatal(err)
	}
	for low := 1 << 10; low < 16<<10; low *= 2 {
		within := slices.DeleteFunc(mix.Sizes(), func(size int) bool { return size < low || size >= 2*low })
		if len(within) != rangeSteps/4 {
			t.Errorf("%d sizes are in the doubling from %d, want %d", len(within), low, rangeSteps/4)
		}
	}
}

func TestParseMixErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "not a size",
		"KiB":                  "not a size",
		"-1":                   "not a size",
		"1.5MiB":               "not a size",
		"32XB":                 "not a size",
		"1+":                   "not a size",
		"1..":                  "not a size",
		"257MiB":               "limit of 256MiB",
		"9999999999999GiB":     "limit",
		"99999999999999999999": "limit",
		"1:0+2":                "weight",
		"1:x+2":                "weight",
		"1:99999+2:2":          "add up",
		"1KiB:9":               "join a mix with +",
		"2MiB..1KiB":           "must rise",
		"0..1KiB":              "must rise",
	} {
		if _, err := ParseMix(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseMix(%q) = %v, want an error with %q", text, err, want)
		}
	}
}
