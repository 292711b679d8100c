package sim

import (
	"encoding/binary"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/pureverbs/pureverbs/mmio"
)

// be is the byte order of rings, records and registers.
var be = binary.BigEndian

// pin returns the caller's memory at an address, or the kernel's reason why not.
func pin(addr, length uint64, write bool) ([]byte, error) {
	if length == 0 || addr+length < addr {
		return nil, syscall.EINVAL
	}
	if !readable(addr, length) || write && readOnly(addr, length) {
		return nil, syscall.EFAULT
	}
	return mmio.At(addr, int(length)), nil
}

// readable touches every page of a range, and reports whether none faulted.
func readable(addr, length uint64) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	page := uint64(os.Getpagesize())
	var sink [1]byte
	for at := addr; at-addr < length; at = at&^(page-1) + page {
		move(sink[:], mmio.At(at, 1))
	}
	return
}

// move is copy, hidden from the race detector as a card's DMA is. The built-in
// reports to the detector even from a norace function.
//
//go:norace
//go:noinline
func move(to, from []byte) {
	const line = 64
	for ; len(from) >= line; to, from = to[line:], from[line:] {
		*(*[line]byte)(to) = *(*[line]byte)(from)
	}
	for i := range from { //nolint:staticcheck // not copy: see above
		to[i] = from[i]
	}
}

// publish moves bytes so that whoever sees the last sees all that came before.
func publish(to, from []byte) {
	if last := len(from) - 1; last >= 0 {
		move(to, from[:last])
		fence()
		move(to[last:], from[last:])
	}
}

// fence orders the memory accesses before it with those after it.
func fence() {
	var word atomic.Uint32
	word.Add(1)
}

// A record is a doorbell record: two words that software writes at any time.
type record []byte

func pinRecord(addr uint64) (record, error) {
	const size = 8
	if addr%size != 0 {
		return nil, syscall.EINVAL
	}
	return pin(addr, size, false)
}

// load reads a word whole, and before anything that the word announces.
func (r record) load(word int) uint32 {
	var b [4]byte
	binary.NativeEndian.PutUint32(b[:], loadWord(r[4*word:]))
	fence()
	return be.Uint32(b[:])
}

//go:norace
//go:noinline
func loadWord(b []byte) uint32 { return *(*uint32)(unsafe.Pointer(&b[0])) }

// storeWord writes an aligned word whole, in host order.
//
//go:norace
//go:noinline
func storeWord(b []byte, v uint64) { *(*uint64)(unsafe.Pointer(&b[0])) = v }
