//go:build unix

package mmio

import "golang.org/x/sys/unix"

// Alloc returns size zeroed bytes that start on a page boundary and never
// move. The garbage collector does not count or free them: call [Free].
func Alloc(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Free releases the whole of a slice from [Alloc]. Touching it afterwards
// faults.
func Free(b []byte) error { return unix.Munmap(b) }
