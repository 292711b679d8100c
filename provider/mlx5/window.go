package mlx5

import (
	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/region"
)

// A window is changed by a UMR WQE. Its first block says which fields of the key's
// context to set, the second is that context, and a third lists the memory.

// The flags of a UMR.
const (
	umrCheckQPN  = 1 << 3 // fail unless the window is bound to this QP
	umrOffset    = 1 << 4
	umrCheckFree = 1 << 5 // fail if the window is bound
	umrInline    = 1 << 7
)

// The fields that it can set.
const (
	setLength = 1 << 0
	setStart  = 1 << 6
	setKey    = 1 << 13
	setQPN    = 1 << 14
	setAccess = 0xf << 18
	setFree   = 1 << 29
)

const (
	keyIsFree = 1 << 6
	noQPN     = 0xffffff
)

// PostWindow writes a bind or an invalidation.
func (q *QP) PostWindow(wr *driver.WindowWR) error {
	sq := &q.send
	if !sq.Gate.Enter() {
		if err := sq.Gate.Wait(); err != nil {
			return err
		}
	}
	before, after, err := sq.CheckWindow(wr)
	if err == nil {
		q.finish(wr.ID, driver.NewVerb(wr.Op, wr.Flags)|driver.Verb(before)<<32, q.putUMR(wr, after))
		// The next request must wait for this one, and the quick paths know nothing of that.
		q.fence = wqeSmallFence
		sq.Recheck()
	}
	sq.Gate.Leave()
	return err
}

// putUMR writes all but the control segment, and returns the next position.
func (q *QP) putUMR(wr *driver.WindowWR, key uint32) uint32 {
	var wqe [3 * segmentsPerBlock]segment
	used, s := wqe[:2*segmentsPerBlock], region.Span(wr.Buf)
	flags, fields, state, qpn := uint64(umrInline|umrOffset), uint64(setFree|setKey), uint64(keyIsFree), uint32(noQPN)
	if s.Len() != 0 {
		const listSize = segmentsPerBlock // one entry, padded
		flags |= uint64(be16(listSize)) << 32
		fields |= setLength | setStart | setAccess
		used, state = wqe[:], keyAccess(wr.Access)<<16
		wqe[5] = segment{be64(s.Addr()), be64(uint64(s.Len()))}
		wqe[8].setData(s)
	}
	switch {
	case wr.Window.Type1:
	case s.Len() != 0:
		flags, fields, qpn = flags|umrCheckFree, fields|setQPN, q.qpn
	default:
		flags, fields, key = flags|umrCheckQPN, fields|setQPN, 0
	}
	wqe[1] = segment{flags, be64(fields)}
	wqe[4] = segment{state | uint64(be32(qpn<<8|key&0xff))<<32}
	start := q.cursor.segment()
	for i, s := range used {
		*q.sendRing.at(start + uint32(i)) = s
	}
	return start + uint32(len(used))
}

func keyAccess(access uint32) (bits uint64) {
	for i, flag := range [...]uint32{abi.IB_UVERBS_ACCESS_REMOTE_READ, abi.IB_UVERBS_ACCESS_REMOTE_WRITE, abi.IB_UVERBS_ACCESS_REMOTE_ATOMIC} {
		if access&flag != 0 {
			bits |= 0x10 << i
		}
	}
	return bits
}
