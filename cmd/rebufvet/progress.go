package main

import (
	"fmt"
	"io"
	"os"
)

// A progress shows what a run is doing, on one line of a terminal that it writes over.
type progress struct {
	terminal io.Writer // nil if there is none, and then nothing is shown
}

// progressWidth keeps the line from wrapping, after which it could not be written over.
const progressWidth = 79

func newProgress(w io.Writer) progress {
	file, isFile := w.(*os.File)
	if !isFile {
		return progress{}
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return progress{}
	}
	return progress{file}
}

// show replaces the line. The empty text clears it.
func (p progress) show(text string) {
	if p.terminal != nil {
		fmt.Fprintf(p.terminal, "\r%-*.*s\r", progressWidth, progressWidth, text)
	}
}
