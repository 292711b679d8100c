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
//
// Its loop makes no call, and looks a QP up only when it differs from the
// last, so that its values stay in registers. What is rare is left to drain.
//
//go:nosplit
func (c *CQ) Poll(wcs []provider.WC) (int, error) {
	wcs = wcs[:len(wcs):len(wcs)] // frees the register that held the capacity
	if !c.gate.Enter() {
		return c.drain(wcs, 0)
	}
	next, end := c.next, atomic.LoadUint32(&c.ring.header.ProducerIndex)
	if next == end {
		c.gate.Leave()
		return 0, nil
	}
	driver.Polled()
	var q *QP
	n := 0
	for n < len(wcs) {
		cqe := (*abi.WC)(c.ring.slot(next))
		token := cqe.WRID
		if q == nil || (token^q.token)>>tokenQPShift != 0 {
			q = c.dev.qps.Get(uint32(token >> tokenQPShift))
		}
		if q == nil || cqe.Status != 0 {
			c.next = next
			return c.drain(wcs, n)
		}
		if wc := &wcs[n]; token&tokenRecv != 0 {
			received(wc, cqe, slotOf(&q.recv, token))
			q.recv.Retire(uint32(token) + 1)
		} else {
			sent(wc, cqe, slotOf(&q.send, token))
			q.send.Retire(uint32(token) + 1)
		}
		n++
		if next = (next + 1) & c.ring.mask; next == end {
			break
		}
	}
	c.next = next
	mmio.StoreRelease(&c.ring.header.ConsumerIndex, next)
	c.gate.Leave()
	return n, nil
}

// drain finishes a Poll that has filled wcs[:n], and met a stopped gate, a
// failure or a purged CQE. If n is not 0, the caller is inside the gate.
func (c *CQ) drain(wcs []provider.WC, n int) (int, error) {
	if n == 0 && !c.gate.Enter() {
		if err := c.gate.Wait(); err != nil {
			return 0, err
		}
	}
	next, end := c.next, atomic.LoadUint32(&c.ring.header.ProducerIndex)
	driver.Polled()
	for ; next != end && n < len(wcs); next = (next + 1) & c.ring.mask {
		cqe := (*abi.WC)(c.ring.slot(next))
		q := c.dev.qps.Get(uint32(cqe.WRID >> tokenQPShift))
		if q == nil { // purged
			continue
		}
		wc, token := &wcs[n], cqe.WRID
		n++
		if token&tokenRecv != 0 {
			received(wc, cqe, slotOf(&q.recv, token))
			q.recv.Retire(uint32(token) + 1)
		} else {
			sent(wc, cqe, slotOf(&q.send, token))
			q.send.Retire(uint32(token) + 1)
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

// slotOf returns the slot of the request that a token names. The mask keeps the
// index in bounds.
func slotOf(q *driver.Queue, token uint64) *driver.Slot {
	index := uintptr(token) & uintptr(len(q.Slots)-1)
	return (*driver.Slot)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(q.Slots)), index*unsafe.Sizeof(driver.Slot{})))
}

// received fills wc for a receive that succeeded. The compiler would build a
// literal on the stack and copy it, so the fields are set one by one.
func received(wc *provider.WC, cqe *abi.WC, slot *driver.Slot) {
	*wc = provider.WC{}
	wc.Op, wc.Flags = provider.OpRecv, provider.Received
	wc.ID = slot.ID
	wc.QPN = cqe.QPNum
	wc.Len = cqe.ByteLen
	if cqe.WCFlags&cqeWithImm != 0 {
		wc.Flags, wc.Imm = provider.Received|provider.HasImm, bits.ReverseBytes32(cqe.Ex)
		if cqe.Opcode == cqeRecvWrite {
			wc.Op = provider.OpRecvWrite
		}
	}
}

// sent fills wc for a request on a send queue that succeeded.
func sent(wc *provider.WC, cqe *abi.WC, slot *driver.Slot) {
	*wc = provider.WC{}
	wc.ID = slot.ID
	wc.Op = slot.Op
	wc.QPN = cqe.QPNum
	// The kernel gives the length of sends and writes too, but a card does not,
	// so no program should come to rely on it.
	if slot.Op >= provider.OpRead {
		wc.Len = cqe.ByteLen
	}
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
