//go:build !unix

package mmio

import (
	"math"
	"os"
	"syscall"
)

// Alloc returns size zeroed bytes that start on a page boundary and never
// move. On this system they come from the Go heap.
func Alloc(size int) ([]byte, error) {
	if size <= 0 || size > math.MaxInt32 {
		return nil, syscall.EINVAL
	}
	page := os.Getpagesize()
	b := make([]byte, size+page)
	skip := int(-Address(b) & uint64(page-1))
	return b[skip : skip+size : skip+size], nil
}

// Free releases the whole of a slice from [Alloc].
func Free([]byte) error { return nil }
