// Package contest compares set-ups in a Go benchmark, for the modules that are too heavy
// for the bench command. Each set-up runs in a process of its own, so that it has its own
// heap and peak memory, and they take turns, so that they share the machine's drift.
package contest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	rounds = 3

	contenderVariable = "REBUF_CONTENDER"
	samplePrefix      = "contest sample: "
)

// A Contender is one set-up. Start runs in the contender's process, and returns one
// operation, which several goroutines repeat.
type Contender struct {
	Name  string
	Start func(b *testing.B) (operate func() error)
}

// Run is the whole of a benchmark or a sub-benchmark. It prints each contender's median
// cost, and its CPU efficiency against the first.
func Run(b *testing.B, concurrency int, contenders ...Contender) {
	b.Helper()
	if name := os.Getenv(contenderVariable); name != "" {
		chosen := slices.IndexFunc(contenders, func(c Contender) bool { return c.Name == name })
		var collections uint32
		if chosen == 0 {
			collections = stockCollections
		}
		printSample(b, concurrency, collections, contenders[chosen])
		return
	}
	samples := make([][]sample, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			samples[i] = append(samples[i], runChild(b, contender.Name))
		}
	}
	first := median(samples[0])
	for i, contender := range contenders {
		s := median(samples[i])
		fmt.Printf("%s/%s: %v of CPU (%.2f×), %.1f KiB allocated, %d MiB peak RSS\n",
			b.Name(), contender.Name, s.CPU.Round(time.Microsecond), float64(first.CPU)/float64(s.CPU),
			float64(s.AllocatedBytes)/(1<<10), s.PeakRSS>>20)
	}
	b.ReportMetric(0, "ns/op") // which hides it
}

func printSample(b *testing.B, concurrency int, collections uint32, contender Contender) {
	s, err := measure(concurrency, collections, contender.Start(b))
	if err != nil {
		b.Fatal(err)
	}
	fmt.Print(samplePrefix)
	if err := json.NewEncoder(os.Stdout).Encode(s); err != nil {
		b.Fatal(err)
	}
}

func runChild(b *testing.B, contender string) sample {
	levels := strings.Split(b.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench="+strings.Join(levels, "/"))
	child.Env = append(os.Environ(), contenderVariable+"="+contender)
	out, err := child.CombinedOutput()
	_, line, found := bytes.Cut(out, []byte(samplePrefix))
	if err != nil || !found {
		b.Fatalf("%s failed: %v\n%s", contender, err, out)
	}
	var s sample
	if err := json.NewDecoder(bytes.NewReader(line)).Decode(&s); err != nil {
		b.Fatal(err)
	}
	return s
}
