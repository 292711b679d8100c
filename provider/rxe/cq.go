package rxe

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/gate"
	"github.com/pureverbs/pureverbs/mmio"
	"github.com/pureverbs/pureverbs/provider"
)

// Values in a CQE that the uapi headers leave out.
const (
	cqeRecvWrite = 129 // IB_WC_RECV_RDMA_WITH_IMM
	cqeWithImm   = 2   // IB_WC_WITH_IMM
)

// A CQ is the ring of a completion queue. It is for one goroutine at a time.
type CQ struct {
	gate gate.Gate
	ring ring
	next uint32 // the consumer index
	dev  *device

	armAny, armSolicited *abi.Command
}

func (d *device) CreateCQ(spec *driver.CQSpec, create driver.Command) (driver.CQ, error) {
	var resp abi.RxeCreateCQResp
	if err := create(nil, abi.Bytes(&resp)); err != nil {
		return nil, err
	}
	r, err := d.mapRing(resp.Mi, unsafe.Sizeof(abi.WC{}))
	if err != nil {
		return nil, err
	}
	spec.Size = r.mask
	arm := func(solicited uint32) *abi.Command {
		request := abi.ReqNotifyCQ{CQHandle: spec.Handle, SolicitedOnly: solicited}
		return abi.NewWrite(abi.RDMA_DRIVER_RXE, abi.IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, abi.Bytes(&request), nil)
	}
	c := &CQ{ring: r, dev: d, armAny: arm(0), armSolicited: arm(1)}
	c.gate.Init()
	return c, nil
}

// Poll moves completions into wcs, and returns their count.
func (c *CQ) Poll(wcs []provider.WC) (int, error) {
	if c.gate.Enter() && atomic.LoadUint32(&c.ring.header.ProducerIndex) == c.next {
		c.gate.Leave()
		return 0, nil
	}
	return c.drain(wcs)
}

func (c *CQ) drain(wcs []provider.WC) (int, error) {
	if !c.gate.Enter() {
		if err := c.gate.Wait(); err != nil {
			return 0, err
		}
	}
	next, end := c.next, atomic.LoadUint32(&c.ring.header.ProducerIndex)
	driver.Polled()
	n := 0
	for ; next != end && n < len(wcs); next = (next + 1) & c.ring.mask {
		cqe := (*abi.WC)(c.ring.slot(next))
		q := c.dev.qps.Get(uint32(cqe.WRID >> tokenQPShift))
		if q == nil { // purged
			continue
		}
		wc, position := &wcs[n], uint32(cqe.WRID)
		n++
		*wc = provider.WC{QPN: cqe.QPNum}
		if cqe.WRID&tokenRecv != 0 {
			wc.ID, wc.Op, wc.Flags, wc.Len = q.recv.Slots[position&q.recvRing.mask].ID, provider.OpRecv, provider.Received, cqe.ByteLen
			q.recv.Retire(position + 1)
			if cqe.WCFlags&cqeWithImm != 0 {
				wc.Flags, wc.Imm = provider.Received|provider.HasImm, bits.ReverseBytes32(cqe.Ex)
				if cqe.Opcode == cqeRecvWrite {
					wc.Op = provider.OpRecvWrite
				}
			}
		} else {
			slot := &q.send.Slots[position&q.sendRing.mask]
			wc.ID, wc.Op = slot.ID, slot.Op
			q.send.Retire(position + 1)
			// The kernel gives the length of sends and writes too, but a card
			// does not, so no program should come to rely on it.
			if wc.Op >= provider.OpRead {
				wc.Len = cqe.ByteLen
			}
		}
		if cqe.Status != 0 {
			*wc = provider.WC{ID: wc.ID, QPN: wc.QPN, Flags: wc.Flags & provider.Received, Status: provider.Status(cqe.Status)}
			q.fail()
		}
	}
	c.next = next
	mmio.StoreRelease(&c.ring.header.ConsumerIndex, next)
	c.gate.Leave()
	return n, nil
}

// Gate is part of the control path.
func (c *CQ) Gate() *gate.Gate { return &c.gate }

// Arm is part of the control path.
func (c *CQ) Arm(solicitedOnly bool) error {
	if solicitedOnly {
		return c.dev.file.Ioctl(c.armSolicited)
	}
	return c.dev.file.Ioctl(c.armAny)
}

// Notified is part of the control path.
func (*CQ) Notified() {}

// Free is part of the control path.
func (c *CQ) Free() { c.dev.unmap(&c.ring) }
