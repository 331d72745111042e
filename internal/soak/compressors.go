package main

import (
	"errors"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/compress/zstd"
)

var compressors = []string{gzip.Name, zstd.Name, snappy.Name}

func init() {
	if err := errors.Join(gzip.Register(), zstd.Register(), snappy.Register()); err != nil {
		panic(err) // only options can fail
	}
}
