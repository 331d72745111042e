package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuf/rebuf/bench/internal/sizes"
)

// A parser reads one flag value. Package flag adds the flag's name to its errors.
type parser[T any] func(text string) (T, error)

// listOf reads values separated by commas, and drops repeats.
func listOf[T any](parse parser[T]) parser[[]T] {
	return func(text string) (list []T, err error) {
		seen := map[string]bool{}
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			if key := fmt.Sprint(value); !seen[key] {
				seen[key], list = true, append(list, value)
			}
		}
		return list, nil
	}
}

func oneOf[T ~string](choices ...T) parser[T] {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%q is not one of %v", text, choices)
	}
}

// named is oneOf for values that are spelled as they print.
func named[T fmt.Stringer](choices ...T) parser[T] {
	return func(text string) (none T, err error) {
		if i := slices.IndexFunc(choices, func(c T) bool { return strings.EqualFold(c.String(), text) }); i >= 0 {
			return choices[i], nil
		}
		return none, fmt.Errorf("%q is not one of %v", text, choices)
	}
}

func countUpTo(limit int) parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > limit {
			return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, limit)
		}
		return n, nil
	}
}

// bytesBetween also accepts 0, which flags use for "none" or "the default".
func bytesBetween(least, limit int) parser[int] {
	return func(text string) (int, error) {
		n, err := sizes.Parse(text, limit)
		if err == nil && n != 0 && n < least {
			return 0, fmt.Errorf("%q is below the minimum of %s", text, sizes.Format(least))
		}
		return n, err
	}
}

func durationFrom(least time.Duration) parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < least || d > time.Hour {
			return 0, fmt.Errorf("want a duration from %v to 1h, such as 500ms or 2s", least)
		}
		return d, nil
	}
}

func readableFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	return path, file.Close()
}

// outputFile catches now what would otherwise fail only after the whole run.
func outputFile(path string) (string, error) {
	if info, err := os.Stat(path); path == "" || err == nil && info.IsDir() {
		return "", errors.New("want the name of a file")
	}
	_, err := existingFolder(filepath.Dir(path))
	return path, err
}

func existingFolder(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", fmt.Errorf("there is no folder %q", path)
	}
	return path, nil
}

// A tlsChoice is the value of -tls: whether each run of a case has TLS.
type tlsChoice []bool

func (c *tlsChoice) IsBoolFlag() bool { return true }
func (c *tlsChoice) String() string   { return "" }

func (c *tlsChoice) Set(text string) error {
	if strings.EqualFold(text, "both") {
		*c = tlsChoice{false, true}
		return nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("want true, false or both")
	}
	*c = tlsChoice{on}
	return nil
}
