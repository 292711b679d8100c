package mmio

import "unsafe"

// Address returns the address of b's first byte as a device or the kernel
// takes it. b must not be on a goroutine's stack, which moves.
func Address(b []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
}

// At is the inverse of [Address]: it returns the length bytes at an address. The
// caller must know that they are mapped, or on the heap and alive.
//
//go:nocheckptr
func At(address uint64, length int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}
