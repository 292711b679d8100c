// Package pages allocates memory for registration: on pages of a chosen size, and
// on a chosen NUMA node.
package pages

import (
	"syscall"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/mmio"
)

// The kinds of page, as uverbs.Pages describes them.
const (
	Normal = iota
	Huge
	Transparent
)

// ErrNoHugePages is uverbs.ErrNoHugePages.
var ErrNoHugePages = cause.New(syscall.ENOMEM, "no huge pages")

// A Block is zeroed memory off the Go heap.
type Block struct {
	Bytes   []byte // as many as were asked for, from the start of a page
	mapping []byte
}

// Free releases b. The zero Block has nothing to release.
func (b Block) Free() error {
	if b.mapping == nil {
		return nil
	}
	return mmio.Free(b.mapping)
}

func allocNormal(size int) (Block, error) {
	memory, err := mmio.Alloc(size)
	if err != nil {
		return Block{}, cause.Newf(err, "allocate %d bytes: %v", size, err)
	}
	return Block{memory, memory}, nil
}
