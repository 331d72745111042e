// Package address holds every use of package unsafe in rebuf. It names memory,
// for hashing and comparing, and never reads or writes it.
//
// A uintptr does not keep its memory alive, and the collector may give the same
// address to something else. Whoever relies on one must hold the memory too.
package address

import (
	"reflect"
	"unsafe"
)

// OfBytes returns the address of b's first byte.
func OfBytes(b []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(b)))
}

// OfStack returns an address on the calling goroutine's stack. It differs
// between goroutines, and changes when the stack moves.
func OfStack() uintptr {
	var local byte
	return uintptr(unsafe.Pointer(&local))
}

// Object returns a pointer to what v points to, for runtime.AddCleanup, or nil
// if v is not a pointer.
func Object(v any) *byte {
	if value := reflect.ValueOf(v); value.Kind() == reflect.Pointer {
		return (*byte)(value.UnsafePointer())
	}
	return nil
}

// OfObject returns the address that v holds, or 0 if v is not a pointer.
func OfObject(v any) uintptr {
	return uintptr(unsafe.Pointer(Object(v)))
}

// Spread hashes an address to a number below 1<<bits.
func Spread(addr uintptr, bits uint) uint {
	const goldenRatio = 0x9e3779b97f4a7c15
	return uint(uint64(addr) * goldenRatio >> (64 - bits))
}
