package main

import (
	"strings"

	"github.com/rebuf/rebuf/bench/internal/shapes"
)

// A suite is a named set of flags. Those on the command line override them.
type suite struct {
	name, description, flags string
}

const (
	levels        = "-contenders stock,stock-tuned,exact,bulk,scoped,scoped-creds"
	logUniformMix = "128B..2MiB"
	steadyTiming  = " -warmup 500ms -duration 2s"
	slicedTiming  = " -warmup 500ms -duration 1500ms -slice 20ms"
)

var suites = []suite{
	{
		name:        "quick",
		description: "a first look (the default)",
		flags:       levels + " -workload pingpong,export -size 33000 -tls=both -repeats 1 -warmup 300ms -duration 800ms -slice 20ms",
	},
	{
		name:        "headline",
		description: "the README's chart: with and without TLS, on a heap with and without pointers",
		flags: levels + " -workload pingpong,export -size 33000,1MiB -shape otlp-500k,etcd-range -tls=both -heap pointers,flat" +
			" -repeats 1 -warmup 400ms -duration 1s -slice 20ms",
	},
	{
		name:        "tls",
		description: "rebuf's credentials beside plain ones, and beside crypto/tls with no gRPC",
		flags: "-contenders stock,stock-tuned,scoped,scoped-creds,tcp -workload unary,pingpong -size 100,33000,1MiB -tls -heap flat" +
			" -repeats 2 -warmup 400ms -duration 1200ms -slice 20ms",
	},
	{
		name:        "targets",
		description: "rebuf, its best peer and the floor at the sizes that matter",
		flags: "-contenders stock,stock-again,vtproto,exact,scoped-zeroed,scoped,one-copy,floor -workload unary,pingpong" +
			" -size 33000,256KiB,1MiB,3MiB," + logUniformMix + slicedTiming,
	},
	{
		name:        "latency",
		description: "rates and latencies, which sliced suites cannot give",
		flags:       "-contenders stock,stock-again,exact,scoped -workload unary,pingpong -size 33000,1MiB -repeats 5" + steadyTiming,
	},
	{
		name:        "small",
		description: "what rebuf costs where it cannot help",
		flags:       "-contenders stock,stock-again,exact,scoped -workload unary,pingpong -size 1B,1KiB -live-heap 0" + slicedTiming,
	},
	{
		name:        "messages",
		description: "whole messages on real schemas, beside vtprotobuf and hyperpb",
		flags: "-contenders stock,vtproto-unpooled,vtproto,hyperpb,exact,bulk,scoped -workload decode,read,encode,export" +
			" -repeats 2 -warmup 300ms -duration 1500ms -slice 20ms -shape " + strings.Join(shapes.Names(shapes.Real), ","),
	},
	{
		name:        "outside",
		description: "rebufproto, and building in a scope, beside package proto",
		flags: "-contenders stock,exact,scoped -workload marshal,unmarshal,build,clone" +
			" -shape envoy-cluster,envoy-endpoints,etcd-range,otlp-500k" + slicedTiming,
	},
	{
		name:        "shapes",
		description: "the codec on lists, maps, large strings and deep nesting",
		flags: "-contenders stock,exact,bulk -workload decode,encode -warmup 200ms -duration 500ms -slice 20ms -live-heap 16MiB" +
			" -shape " + strings.Join(shapes.Names(shapes.Awkward), ","),
	},
	{
		name:        "off",
		description: "the kill switch against the program without rebuf",
		flags:       "-contenders stock,stock-again,off,scoped-off -workload unary,pingpong -size 1KiB,33000,1MiB" + slicedTiming,
	},
	{
		name:        "survey",
		description: "what WithSurvey costs, with and without scopes",
		// With no live heap, every trial has many collections, and one more or less does not show.
		flags: "-contenders options,options-again,survey,dry-run,scoped,scoped-survey -workload unary,pingpong" +
			" -size 33000 -live-heap 0 -repeats 7" + slicedTiming,
	},
	{
		name:        "varied",
		description: "peak memory under Install alone, as sizes vary",
		flags:       "-contenders stock,exact -workload unary -size 100kB..4MB,64KiB..64MiB -concurrency 1,8 -live-heap 0,128MiB" + steadyTiming,
	},
	{
		name:        "peers",
		description: "every contender on a stream",
		flags: "-contenders stock,stock-tiers,stock-tuned,stock-gogc400,vtproto,exact,scoped,scoped-creds,floor,tcp -workload pingpong" +
			" -size 33000,1MiB -repeats 5" + slicedTiming,
	},
	{
		name:        "noise",
		description: "stock against itself",
		flags:       "-contenders stock,stock-again -workload unary,pingpong -size 1KiB,33000,1MiB -repeats 5" + steadyTiming,
	},
	{
		name:        "large",
		description: "cost per byte as messages grow tenfold",
		flags:       "-contenders stock,exact,scoped,floor -workload unary,pingpong -size 3MiB,32MiB -warmup 2s -duration 4s -slice 20ms",
	},
	{
		name:        "wide",
		description: "cost per operation as streams grow tenfold",
		flags:       "-contenders stock,exact,scoped,floor -workload pingpong -size 33000 -concurrency 100,1000" + slicedTiming,
	},
	{
		name:        "reclaim",
		description: "reuse through the collector, beside a finalizer on the message and a raised GOGC",
		flags: "-contenders stock,stock-same-rss,finalizer,exact,make,reclaim,scoped -workload unary" +
			" -request 1B -response 1KiB,10KiB,50KiB,100KiB,3MiB -fill 64 -concurrency 100 -connections 100 -live-heap 0" +
			" -repeats 2 -warmup 400ms -duration 1s",
	},
	{
		name:        "compression",
		description: "each compressor beside its peer, on text and on random bytes",
		flags:       "-workload unary -size 1MiB -compression gzip,zstd,snappy -content text,random -repeats 2 -warmup 500ms -duration 1250ms",
	},
	{
		name:        "idle",
		description: "the memory of an idle connection, with and without the transport flags that you add",
		flags:       "-idle 200 -contenders stock,scoped,scoped-creds -size 1MiB -tls=both -repeats 1",
	},
	{
		name:        "matrix",
		description: "every size and load",
		flags: "-contenders stock,stock-again,stock-tiers,stock-gogc400,vtproto,exact,scoped,floor,tcp -workload unary,pingpong,stream" +
			" -size 1B,1KiB,16000,32000,33000,256KiB,1MiB,3MiB," + logUniformMix +
			" -concurrency 1,8,120 -live-heap 0,128MiB" + steadyTiming,
	},
}
