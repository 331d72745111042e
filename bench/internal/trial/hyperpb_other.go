//go:build !amd64 && !arm64

package trial

import "github.com/rebuf/rebuf/bench/internal/shapes"

// hyperpb runs only on 64-bit processors.
var hyperpbCoder func(coding) coder

func hyperpbCodes(Workload, shapes.Shape) bool { return false }
