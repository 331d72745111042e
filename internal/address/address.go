// Package address names memory, for hashing, comparing and finding, and never writes to it.
// Only it and package table use package unsafe.
//
// A uintptr does not keep its memory alive, and the collector may give the same
// address to something else. Whoever relies on one must hold the memory too.
package address

import "unsafe"

// OfBytes returns the address of b's first byte.
func OfBytes(b []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(b)))
}

// OfGoroutine hashes the calling goroutine's place on its stack to a number below
// 1<<bits. Goroutines tend to differ in it, which makes it a stand-in for the core.
func OfGoroutine(bits uint) uint {
	const smallestStackBits = 11
	var local byte
	return Spread(uintptr(unsafe.Pointer(&local))>>smallestStackBits, bits)
}

// An Identity tells a pointer from all others: a struct has the address of its first field, but another
// type. It has the layout of an interface value, and the zero Identity is that of nil.
type Identity struct{ goType, address uintptr }

// Identify returns the Identity of v. If v is no pointer, that goes by where its value is.
func Identify(v any) Identity { return *(*Identity)(unsafe.Pointer(&v)) }

// OfObject returns the address that v, a pointer, holds.
func OfObject(v any) uintptr { return Identify(v).address }

// OfType returns a number that is the same for all values of v's type.
func OfType(v any) uintptr { return Identify(v).goType }

// Pointer returns v, which is a pointer, without its type.
func Pointer(v any) *byte { return (*struct{ typ, data *byte })(unsafe.Pointer(&v)).data }

// SameBytes reports whether the first size bytes at a and b are equal.
func SameBytes(a, b unsafe.Pointer, size uintptr) bool {
	return unsafe.String((*byte)(a), size) == unsafe.String((*byte)(b), size)
}

// Spread hashes an address to a number below 1<<bits.
func Spread(addr uintptr, bits uint) uint {
	const goldenRatio = 0x9e3779b97f4a7c15
	return uint(uint64(addr) * goldenRatio >> (64 - bits))
}
