package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

func mustParse(t *testing.T, line string, more ...string) *options {
	t.Helper()
	opts, err := parseFlags(append(strings.Fields(line), more...))
	if err != nil {
		t.Fatalf("bench %s: %v", line, err)
	}
	return opts
}

func TestCases(t *testing.T) {
	const usual = ", 8 calls on 1 connection, 128MiB live heap"
	for line, want := range map[string][]string{
		"-workload unary -size 32kib,32768,1:3+2":                      {"unary 32KiB" + usual, "unary 1B:3+2B:1" + usual},
		"-workload Stream -request 1 -response 1MiB,2MiB":              {"stream 1B up, 1MiB down" + usual, "stream 1B up, 2MiB down" + usual},
		"-workload unary -size 5 -request 1":                           {"unary 1B up, 5B down" + usual},
		"-workload unary,file -size 5 -contenders tcp":                 {"unary 5B" + usual},
		"-workload file -file main.go -live-heap 0":                    {"file main.go, 1 call on 1 connection, 0B live heap"},
		"-size 1..2MiB -suite targets -workload pingpong":              {"pingpong 1B..2MiB" + usual},
		"-workload unary -size 5 -compression none,ZSTD -content text": {"unary 5B text" + usual, "unary 5B text zstd" + usual},
		"-workload unary,decode -size 5 -tls=both":                     {"unary 5B" + usual, "unary 5B under TLS" + usual, "decode otlp-500k, 128MiB live heap"},
		"-workload unary -size 5 -tls -heap flat,pointers -live-heap 0,128MiB": {
			"unary 5B under TLS, 8 calls on 1 connection, 0B live heap", "unary 5B under TLS" + usual + " without pointers", "unary 5B under TLS" + usual,
		},
		"-suite reclaim -response 3MiB": {"unary 1B up, 3MiB down, 100 calls on 100 connections, 0B live heap, filled 64B at a time"},
		"-suite wide -connections 4 -live-heap 1MiB -size 0": {
			"pingpong 0B, 100 calls on 4 connections, 1MiB live heap",
			"pingpong 0B, 1000 calls on 4 connections, 1MiB live heap",
		},
	} {
		var got []string
		for _, c := range mustParse(t, line).cases() {
			got = append(got, report.Title(c))
		}
		if !slices.Equal(got, want) {
			t.Errorf("bench %s: got %q, want %q", line, got, want)
		}
	}
}

func TestQuickRunIsTheDefaultUnlessTheFlagsSayWhatToMeasure(t *testing.T) {
	for line, want := range map[string]bool{"": true, "-size 1": true, "-workload unary": false, "-suite quick -workload unary": true} {
		o := mustParse(t, line)
		if got := slices.Contains(o.contenders, "stock-tuned") && slices.Contains(o.tls, true); got != want {
			t.Errorf("bench %s: the contenders are %v, and TLS is %v", line, o.contenders, o.tls)
		}
	}
}

func TestUsageGivesEachSuitesTime(t *testing.T) {
	var usage strings.Builder
	printUsage(&usage)
	for _, s := range suites {
		if !regexp.MustCompile(`(?m)^  ` + s.name + ` +[1-9][0-9hm]*s `).MatchString(usage.String()) {
			t.Errorf("no time for %s in:\n%s", s.name, &usage)
		}
	}
}

func TestTransportFlags(t *testing.T) {
	got := mustParse(t, "-socket-buffer 1 -read-buffer 2 -write-buffer 3 -stream-window 1MiB -conn-window 2MiB -private-write-buffer")
	want := trial.Transport{
		SocketBuffer: 1, ReadBuffer: 2, WriteBuffer: 3, StreamWindow: 1 << 20, ConnWindow: 2 << 20, PrivateWriteBuffer: true,
	}
	if got.settings.Transport != want {
		t.Errorf("got %+v, want %+v", got.settings.Transport, want)
	}
}

func TestSuitesKeepToTheirTime(t *testing.T) {
	limits := map[string]time.Duration{
		"quick": 90 * time.Second, "headline": 5 * time.Minute, "targets": 13 * time.Minute, "matrix": 5 * time.Hour,
		"reclaim": 3 * time.Minute, "compression": 3 * time.Minute,
	}
	for _, s := range suites {
		trials, total := mustParse(t, "-suite "+s.name).estimate()
		if limit, limited := limits[s.name]; trials == 0 || limited && total > limit {
			t.Errorf("%s plans %d trials in %v, want some within %v", s.name, trials, total, limit)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, line := range []string{
		"-suite all", "-contenders stock,fast", "-workload bidi", "-size 12XB", "-size 1KiB:9,1MiB:1", "-size 1,,2",
		"-request -1", "-response 1GiB", "-file absent", "-file .", "-file main.go -workload unary",
		"-concurrency 0", "-concurrency many", "-concurrency 1000 -size 32MiB", "-connections 0", "-connections 9",
		"-live-heap lots", "-repeats 0", "-duration 0s", "-duration 5", "-warmup -1s", "-slice 20", "-tls=maybe", "-heap deep", "-collections 0",
		"-socket-buffer 1GiB", "-stream-window 1KiB", "-conn-window 2GiB", "-json absent/out.json", "-benchfmt .",
		"-svg out.svg -contenders scoped", "-cpuprofile main.go", "-load absent", "-contenders tcp -workload file",
		"-content prose", "-compression lz4", "-compression gzip -contenders floor -workload unary", "-fill -1", "-reclaim 1KiB",
		"-match-rss stock-same-rss", "-match-rss tcp -contenders stock-same-rss",
		"-idle 0", "-idle 5 -json out.json", "-idle 5 -contenders tcp", "-idle 5 -contenders stock-same-rss",
		"-unknown", "stray",
	} {
		args := strings.Fields(line)
		name, _, _ := strings.Cut(args[0], "=")
		if _, err := parseFlags(args); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("bench %s: got %v, want an error that names %s", line, err, name)
		}
	}
}
