//go:build unix

package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"syscall"
)

// mapFile returns a file's bytes, which are valid until unmap is called. The file
// must not change until then.
func mapFile(path string) (data []byte, unmap func(), err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular() || info.Size() > math.MaxInt32:
		return nil, nil, fmt.Errorf("%s is not a regular file of under 2 GiB", path)
	case info.Size() == 0:
		return nil, func() {}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if data, err = syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED); err != nil {
		return nil, nil, fmt.Errorf("map %s: %w", path, err)
	}
	return data, func() {
		if err := syscall.Munmap(data); err != nil {
			log.Printf("unmap %s: %v", path, err)
		}
	}, nil
}
