package mlx5

import (
	"unsafe"

	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/mmio"
)

// Submit starts the requests written since the last call, with one doorbell.
//
// A single request that fits goes to the card whole, which saves the card from
// fetching it. Otherwise the first 8 bytes of the last one say where to look.
func (q *QP) Submit() error {
	sq := &q.send
	if !sq.Gate.Enter() {
		if err := sq.Gate.Wait(); err != nil {
			return err
		}
	}
	if count := sq.Head - q.rung; count != 0 {
		driver.Posting()
		if q.bus != nil {
			q.bus.Begin()
		}
		q.rung = sq.Head
		wqe, size := q.sendRing.at(q.last*segmentsPerBlock), uintptr(q.block-q.last)*blockSize
		address := q.register.address
		q.register.address ^= q.register.half
		switch segments := wqe[0] >> 56; {
		case count != 1 || segments < 2 || size > q.register.half:
			mmio.Ring(&q.record[sendCount], q.blockCount(), address, wqe[0])
		case size > blockSize && int(size) > len(q.sendRing.from(q.last*segmentsPerBlock)):
			q.ringWrapped(address, size)
		default:
			mmio.RingCopy(&q.record[sendCount], q.blockCount(), address, unsafe.Pointer(wqe), size)
		}
		if q.bus != nil {
			q.bus.End(uint64(q.register.address ^ q.register.half))
		}
	}
	sq.Gate.Leave()
	return nil
}

func (q *QP) blockCount() uint32 { return be32(q.block & 0xffff) }

// ringWrapped rings with a WQE that goes on at the ring's start.
//
//go:noinline
func (q *QP) ringWrapped(address, size uintptr) {
	var whole [maxWQESize]byte
	n := copy(whole[:size], q.sendRing.from(q.last*segmentsPerBlock))
	copy(whole[n:size], q.sendRing.from(0))
	mmio.RingCopy(&q.record[sendCount], q.blockCount(), address, unsafe.Pointer(&whole), size)
}
