package mmio

import "unsafe"

// Address returns the address of b's first byte as a device or the kernel
// takes it. b must not be on a goroutine's stack, which moves.
func Address(b []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
}
