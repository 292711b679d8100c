package sim

import (
	"bytes"
	"os"
	"runtime"
	"time"

	"github.com/pureverbs/pureverbs/internal/ib"
)

// The registers of a user access region.
const (
	armRegister    = 0x20
	firstBlueFlame = 0x800
	endBlueFlame   = 0xc00
	blueFlameSize  = 256 // half of a register
	doorbellSize   = 8
)

// A bus carries a context's writes to the card's registers. As on a card, a write
// that makes no sense is dropped without a word.
type bus file

func (b *bus) Begin() { (*file)(b).lock() }

func (b *bus) End(register uint64) {
	f := (*file)(b)
	fabric := f.host.fabric
	offset := register % uint64(os.Getpagesize())
	if m, ok := f.mappings[register-offset]; ok {
		f.host.written(m.uar+uint32(offset/uarSize), offset%uarSize, m.memory[offset:])
	}
	woken := fabric.asleep && fabric.first != nil
	f.unlock()
	// With one CPU, a caller that now spins would keep the card from it for 10 ms.
	if woken && runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched()
	}
}

// written takes what is in a register, and leaves it zero: that is how the next
// write's length shows.
func (h *Host) written(uar uint32, offset uint64, register []byte) {
	var value, zeros [blueFlameSize]byte
	switch {
	case offset == armRegister:
		move(value[:], register[:doorbellSize])
		move(register, zeros[:doorbellSize])
		if c := h.cqs[be.Uint32(value[4:])]; c != nil && c.uar == uar {
			c.arm(be.Uint32(value[:]))
		}
	case offset >= firstBlueFlame && offset < endBlueFlame && offset%blueFlameSize == 0:
		move(value[:], register[:blueFlameSize])
		move(register, zeros[:])
		if q := h.qps[control(value[:]).qpn()]; q != nil && q.uar == uar && q.state >= ib.RTS {
			length := doorbellSize
			if !bytes.Equal(value[doorbellSize:], zeros[doorbellSize:]) {
				length = blueFlameSize
			}
			q.ring(value[:length])
		}
	}
}

// A batch is the requests of one doorbell, held back by a delay.
type batch struct {
	end uint16
	due time.Time
}

// ring takes a doorbell: the start of the last WQE, or a BlueFlame copy of it.
func (q *qp) ring(value []byte) {
	s := &q.sq
	end := uint16(q.record.load(sendWord))
	if q.state != ib.Error && !s.agrees(value, end) {
		s.fault = localOperation
	}
	if delay := q.host.delay; delay > 0 || len(s.held) > 0 {
		s.held = append(s.held, batch{end, time.Now().Add(delay)})
	} else {
		s.end = end
	}
	q.host.fabric.schedule(q)
}

// agrees reports whether a doorbell matches the ring, and the record's count. A
// card may run either copy of a WQE, so they must not differ.
func (s *sendQueue) agrees(value []byte, end uint16) bool {
	c := control(value)
	if c.index()+c.blocks() != end || int(end-s.head)*blockSize > len(s.ring) {
		return false
	}
	if len(value) > doorbellSize {
		if c.size() > len(value) {
			return false
		}
		value = value[:max(c.size(), doorbellSize)]
	}
	var wqe [blueFlameSize]byte
	s.read(wqe[:len(value)], c.index())
	return bytes.Equal(wqe[:len(value)], value)
}
