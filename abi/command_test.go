package abi

import (
	"encoding/hex"
	"strings"
	"testing"
	"unsafe"
)

func TestWire(t *testing.T) {
	c := NewCommand(RDMA_DRIVER_RXE, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY).
		Handle(0, 7).In(1, []byte{1, 2, 3, 4}).Const(2, 9).In(3, nil).Out(4, nil)
	want := strings.NewReplacer(" ", "", "\n", "", "\t", "").Replace(`
		4800 0300 0100 0300 0000000000000000 0e000000 00000000
		0000 0000 0100 0000 0700000000000000
		0100 0400 0100 0000 0102030400000000
		0200 0800 0100 0000 0900000000000000`)
	if got := hex.EncodeToString(c.Wire()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth%len(frame)] = growStack(depth - 1)
	}
	return frame[1]
}

func TestBuffersDoNotMoveWithTheStack(t *testing.T) {
	var in [9]byte
	var out uint32
	c := NewCommand(0, 0, 0).In(0, in[:]).Out(1, Bytes(&out))
	growStack(2000)
	for i, p := range []unsafe.Pointer{unsafe.Pointer(&in), unsafe.Pointer(&out)} {
		if got := c.wire.attrs[i].Data; got != uint64(uintptr(p)) {
			t.Errorf("attribute %d points to %#x, but its buffer is at %p", i, got, p)
		}
	}
}

func TestOverflow(t *testing.T) {
	many := NewCommand(0, 0, 0)
	for i := range uint16(maxAttrs + 1) {
		many.Const(i, 0)
	}
	if many.Wire() != nil {
		t.Error("encoded too many attributes")
	}
	if NewCommand(0, 0, 0).Out(0, make([]byte, 1<<16)).Wire() != nil {
		t.Error("encoded a length that does not fit 16 bits")
	}
}
