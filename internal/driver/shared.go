package driver

import (
	"sync/atomic"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/provider"
)

// A Shared counts the receives of an SRQ. They complete in any order, and on any
// number of CQs, so it keeps a list of the slots that are free.
type Shared struct {
	Queue // only for its Gate, its checks and its Slots

	// free is a ring of slot numbers, each plus 1; 0 is a place not yet filled. It has a
	// place for every slot, so it cannot overflow.
	free  []atomic.Uint32
	taken uint32
	_     [64]byte
	given atomic.Uint32
}

var errSRQFull = cause.New(provider.ErrQueueFull, "the SRQ is full: poll the CQs of its QPs, or create it with more Depth")

// Init prepares s with slots, a power of two. Slot 0 is the provider's, and the rest are free.
func (s *Shared) Init(pd, sges, slots uint32) {
	s.Gate.Init()
	s.PD, s.MaxSGEs = pd, sges
	s.errSGEs = cause.Newf(provider.ErrTooManySGEs, "too many SGEs: this SRQ takes %d; create it with more SGEs", sges)
	s.Grow(slots)
}

// Grow adds slots, with no post or poll at work.
func (s *Shared) Grow(slots uint32) {
	var free []uint32
	for slot, ok := s.take(); ok; slot, ok = s.take() {
		free = append(free, slot)
	}
	grown := makeSlots(slots)
	for i := range slots {
		if grown.At(i).Kind = Recv; i > s.Depth {
			free = append(free, i)
		} else if s.free != nil {
			grown.At(i).ID = s.Slots.At(i).ID
		}
	}
	s.Slots, s.Depth, s.free, s.taken = grown, slots-1, make([]atomic.Uint32, slots), 0
	s.given.Store(0)
	for _, slot := range free {
		s.Give(slot)
	}
}

// Take says why bufs cannot be posted, or returns a free slot and their length.
func (s *Shared) Take(bufs []provider.Buf) (slot, length uint32, err error) {
	if length, err = s.checkBufs(bufs, true); err != nil {
		return 0, 0, err
	}
	slot, ok := s.take()
	if !ok {
		return 0, 0, errSRQFull
	}
	return slot, length, nil
}

func (s *Shared) take() (uint32, bool) {
	if s.free == nil {
		return 0, false
	}
	slot := s.free[s.taken&s.Depth].Swap(0)
	if slot != 0 {
		s.taken++
	}
	return slot - 1, slot != 0
}

// Give frees a slot, after poll's last look at it. It is safe for concurrent use.
func (s *Shared) Give(slot uint32) { s.free[(s.given.Add(1)-1)&s.Depth].Store(slot&s.Depth + 1) }
