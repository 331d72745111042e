package main

import (
	"errors"
	"testing"
)

func TestSearchGCPercent(t *testing.T) {
	for _, test := range []struct {
		name                string
		base, slope, target int64
		want                int
	}{
		{name: "raised", base: 5000, slope: 10, target: 12_000, want: 700},
		{name: "raised far", base: 5000, slope: 10, target: 105_000, want: 10_000},
		{name: "already close", base: 5000, slope: 10, target: 6100, want: 100},
		{name: "never lowered", base: 5000, slope: 10, target: 3000, want: 100},
		{name: "no effect", base: 5000, target: 12_000, want: 100},
	} {
		got, err := searchGCPercent(test.target, func(percent int) (int64, error) { return test.base + test.slope*int64(percent), nil })
		if err != nil || got != test.want {
			t.Errorf("%s: got %d, %v; want %d", test.name, got, err, test.want)
		}
	}

	failure := errors.New("the probe failed")
	if _, err := searchGCPercent(1, func(int) (int64, error) { return 0, failure }); !errors.Is(err, failure) {
		t.Errorf("got %v, want %v", err, failure)
	}
}
