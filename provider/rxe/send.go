package rxe

import (
	"errors"
	"math/bits"
	"syscall"
	"unsafe"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/mmio"
	"github.com/pureverbs/pureverbs/provider"
)

// sendInline is IB_SEND_INLINE. The kernel's lower flags are provider.SendFlags.
const sendInline = 8

// On Linux 6.1 the doorbell makes the transfer itself, so its time grows with the
// batch. One that is brief need not tell Go's scheduler, which would take the
// CPU away; a long one must, or it would hold up every pause of the collector.
const (
	requestWork = 1 << 10 // what a request costs besides its data, in bytes
	briefWork   = 32 << 10
)

var opcodes = [...]uint32{
	provider.OpSend:        abi.IB_UVERBS_WR_SEND,
	provider.OpSendImm:     abi.IB_UVERBS_WR_SEND_WITH_IMM,
	provider.OpWrite:       abi.IB_UVERBS_WR_RDMA_WRITE,
	provider.OpWriteImm:    abi.IB_UVERBS_WR_RDMA_WRITE_WITH_IMM,
	provider.OpRead:        abi.IB_UVERBS_WR_RDMA_READ,
	provider.OpCompareSwap: abi.IB_UVERBS_WR_ATOMIC_CMP_AND_SWP,
	provider.OpFetchAdd:    abi.IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD,
}

// PostOne writes a send, write or read of one Buf.
func (q *QP) PostOne(id uint64, buf provider.Buf, remote provider.Remote, v driver.Verb) error {
	return q.PostSend(&provider.SendWR{ID: id, Op: v.Op(), Flags: v.Flags(), Imm: v.Imm(), Bufs: []provider.Buf{buf}, Remote: remote})
}

// PostInline writes a send or write of inline data.
func (q *QP) PostInline(id uint64, data []byte, remote provider.Remote, v driver.Verb) error {
	return q.PostSend(&provider.SendWR{ID: id, Op: v.Op(), Flags: v.Flags(), Imm: v.Imm(), Inline: data, Remote: remote})
}

// PostSend writes one request to the send ring.
func (q *QP) PostSend(wr *provider.SendWR) error {
	sq := &q.send
	if !sq.Gate.Enter() {
		if err := sq.Gate.Wait(); err != nil {
			return err
		}
	}
	length, err := sq.CheckSend(wr)
	if err != nil {
		sq.Gate.Leave()
		return err
	}
	position, flags := sq.Head, wr.Flags|sq.Always

	wqe := (*abi.RxeSendWQE)(q.sendRing.slot(position))
	*wqe = abi.RxeSendWQE{} // the kernel keeps its progress in here
	wqe.WR.WRID = q.token | uint64(position)
	wqe.WR.Opcode = opcodes[wr.Op]
	wqe.WR.SendFlags = uint32(flags)
	wqe.IOVA = wr.Remote.Addr
	wqe.DMA.Length, wqe.DMA.Resid = length, length

	if wr.Op == provider.OpSendImm || wr.Op == provider.OpWriteImm {
		wqe.WR.Ex = bits.ReverseBytes32(wr.Imm)
	}
	switch operands := unsafe.Pointer(&wqe.WR.WR); wr.Op {
	case provider.OpWrite, provider.OpWriteImm, provider.OpRead:
		*(*abi.RxeSendWRRDMA)(operands) = abi.RxeSendWRRDMA{RemoteAddr: wr.Remote.Addr, Rkey: wr.Remote.Key}
	case provider.OpCompareSwap:
		*(*abi.RxeSendWRAtomic)(operands) = abi.RxeSendWRAtomic{RemoteAddr: wr.Remote.Addr, Rkey: wr.Remote.Key, CompareAdd: wr.Compare, Swap: wr.Swap}
	case provider.OpFetchAdd:
		*(*abi.RxeSendWRAtomic)(operands) = abi.RxeSendWRAtomic{RemoteAddr: wr.Remote.Addr, Rkey: wr.Remote.Key, CompareAdd: wr.Add}
	}

	data := unsafe.Add(unsafe.Pointer(wqe), unsafe.Sizeof(*wqe))
	if len(wr.Inline) > 0 {
		wqe.WR.SendFlags |= sendInline
		copy(unsafe.Slice((*byte)(data), length), wr.Inline)
	} else {
		wqe.DMA.NumSGE = putSGEs(data, wr.Bufs)
	}

	*sq.Slots.At(position) = driver.Slot{ID: wr.ID, Kind: driver.KindOf(wr.Op)}
	q.work += uint64(length) + requestWork
	sq.Sent(flags)
	sq.Gate.Leave()
	return nil
}

// putSGEs writes the Bufs that are not empty, and returns their count.
func putSGEs(to unsafe.Pointer, bufs []provider.Buf) (count uint32) {
	for _, b := range bufs {
		if s := region.Span(b); s.Len() != 0 {
			*(*abi.RxeSGE)(unsafe.Add(to, uintptr(count)*sgeSize)) = abi.RxeSGE{Addr: s.Addr(), Length: s.Len(), Lkey: s.Region().LKey}
			count++
		}
	}
	return count
}

// Submit starts the requests written since the last call, with one system call.
func (q *QP) Submit() error {
	sq := &q.send
	if !sq.Gate.Enter() {
		if err := sq.Gate.Wait(); err != nil {
			return err
		}
	}
	var err error
	if q.rung != sq.Head {
		driver.Posting()
		mmio.StoreRelease(&q.sendRing.header.ProducerIndex, sq.Head&q.sendRing.mask)
		if err = q.doorbell.ring(q.dev, q.work <= briefWork); err == nil {
			q.rung, q.work = sq.Head, 0
		}
	}
	sq.Gate.Leave()
	return err
}

// A doorbell is a POST_SEND command with no requests, ready to go by either
// write() or the ioctl.
type doorbell struct {
	write struct {
		header  abi.CmdHdr
		request abi.PostSend
	}
	response abi.PostSendResp
	ioctl    *abi.Command
}

func newDoorbell(handle uint32) *doorbell {
	d := new(doorbell)
	request, response := abi.Bytes(&d.write.request), abi.Bytes(&d.response)
	d.write.header = abi.CmdHdr{
		Command:  abi.IB_USER_VERBS_CMD_POST_SEND,
		InWords:  uint16(unsafe.Sizeof(d.write) / 4),
		OutWords: uint16(len(response) / 4),
	}
	d.write.request = abi.PostSend{Response: mmio.Address(response), QPHandle: handle, WQESize: uint32(unsafe.Sizeof(abi.SendWR{}))}
	d.ioctl = abi.NewWrite(abi.RDMA_DRIVER_RXE, abi.IB_USER_VERBS_CMD_POST_SEND, request, response)
	return d
}

// ring prefers write(), which is faster. Only the ioctl works once the process
// has changed its credentials.
func (d *doorbell) ring(dev *device, brief bool) error {
	if !dev.noWrite.Load() {
		err := dev.file.Write(abi.Bytes(&d.write), brief)
		if err == nil || !errors.Is(err, syscall.EACCES) {
			return err
		}
		dev.noWrite.Store(true)
	}
	return dev.file.Ioctl(d.ioctl)
}
