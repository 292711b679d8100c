//go:build linux && cgo

package oracle

import (
	"errors"
	"syscall"

	"github.com/pureverbs/pureverbs/tests/oracle/libverbs"
	"github.com/pureverbs/pureverbs/uverbs"
)

// opcodes are the operations that are compared.
var opcodes = []uverbs.Opcode{
	uverbs.OpSend, uverbs.OpSendImm, uverbs.OpWrite, uverbs.OpWriteImm, uverbs.OpRead, uverbs.OpCompareSwap, uverbs.OpFetchAdd,
}

func isAtomic(op uverbs.Opcode) bool { return op == uverbs.OpCompareSwap || op == uverbs.OpFetchAdd }

// fills reports whether op brings data back.
func fills(op uverbs.Opcode) bool { return op == uverbs.OpRead || isAtomic(op) }

// buffers returns the same random ranges for each side, some of them empty. A
// size of 0 means any.
func (w *world) buffers(count, size int) (bufs []uverbs.Buf, sges []libverbs.SGE) {
	for range count {
		mr, offset, length := pick(w, w.mrs), w.IntN(2048), size
		if size == 0 {
			length = w.upTo(10) - w.IntN(2)
		}
		bufs, sges = append(bufs, mr.ours.Slice(offset, length)), append(sges, mr.theirs.SGE(offset, length))
	}
	return bufs, sges
}

func (w *world) listLength(limit int) int { return pick(w, []int{1, 1, limit, w.IntN(limit + 1)}) }

func total(bufs []uverbs.Buf) (length int) {
	for _, b := range bufs {
		length += b.Len()
	}
	return length
}

// randomSend returns a valid request. Fields that its opcode has no use for are
// random too.
func (w *world) randomSend(qp *queuePair) libverbs.SendWR {
	wr := libverbs.SendWR{SendWR: uverbs.SendWR{
		ID: w.Uint64(), Op: pick(w, opcodes), Flags: uverbs.SendFlags(w.IntN(8)), Imm: w.Uint32(),
		Remote: uverbs.Remote{Addr: w.Uint64(), Key: w.Uint32()}, Compare: w.Uint64(), Swap: w.Uint64(), Add: w.Uint64(),
	}}
	switch {
	case isAtomic(wr.Op):
		wr.Remote.Addr &^= 7
		wr.Bufs, wr.SGEs = w.buffers(1, 8)
	case !fills(wr.Op) && w.oneIn(2):
		most := qp.caps.Inline
		wr.Inline = w.memory[w.IntN(2048):][:pick(w, []int{most, w.IntN(most + 1), w.IntN(min(most, 64) + 1)})]
	default:
		wr.Bufs, wr.SGEs = w.buffers(w.listLength(qp.caps.SendSGEs), 0)
	}
	return wr
}

// post gives us wr, by a short form half the times that there is one.
func (w *world) post(qp *queuePair, wr *uverbs.SendWR) error {
	sq, form := qp.ours.SQ(), "Post"
	var err error
	switch short, one := w.oneIn(2), len(wr.Bufs) == 1; {
	case short && wr.Op == uverbs.OpSend && wr.Inline != nil:
		form, err = "SendInline", sq.SendInline(wr.ID, wr.Inline, wr.Flags)
	case short && wr.Op == uverbs.OpWrite && wr.Inline != nil:
		form, err = "WriteInline", sq.WriteInline(wr.ID, wr.Inline, wr.Remote, wr.Flags)
	case short && one && wr.Op == uverbs.OpSend:
		form, err = "Send", sq.Send(wr.ID, wr.Bufs[0], wr.Flags)
	case short && one && wr.Op == uverbs.OpSendImm:
		form, err = "SendImm", sq.SendImm(wr.ID, wr.Bufs[0], wr.Imm, wr.Flags)
	case short && one && wr.Op == uverbs.OpWrite:
		form, err = "Write", sq.Write(wr.ID, wr.Bufs[0], wr.Remote, wr.Flags)
	case short && one && wr.Op == uverbs.OpWriteImm:
		form, err = "WriteImm", sq.WriteImm(wr.ID, wr.Bufs[0], wr.Remote, wr.Imm, wr.Flags)
	case short && one && wr.Op == uverbs.OpRead:
		form, err = "Read", sq.Read(wr.ID, wr.Bufs[0], wr.Remote, wr.Flags)
	case short && one && wr.Op == uverbs.OpCompareSwap:
		form, err = "CompareSwap", sq.CompareSwap(wr.ID, wr.Bufs[0], wr.Remote, wr.Compare, wr.Swap, wr.Flags)
	case short && one && wr.Op == uverbs.OpFetchAdd:
		form, err = "FetchAdd", sq.FetchAdd(wr.ID, wr.Bufs[0], wr.Remote, wr.Add, wr.Flags)
	default:
		err = sq.Post(wr)
		w.note("Post: "+wr.Op.String(), err == nil)
	}
	w.note(form, err == nil)
	return err
}

// send posts up to count random requests under one doorbell.
func (w *world) send(qp *queuePair, count int) {
	count = min(count, qp.caps.SendDepth-len(qp.sq.requests))
	if count == 0 {
		w.refuseSend(qp, w.randomSend(qp), uverbs.ErrQueueFull)
		return
	}
	chain := make([]libverbs.SendWR, count)
	quiet := w.oneIn(4)
	for i := range chain {
		if chain[i] = w.randomSend(qp); quiet {
			chain[i].Flags &^= uverbs.Signaled
		}
	}
	w.sendChain(qp, chain...)
}

func (w *world) sendChain(qp *queuePair, chain ...libverbs.SendWR) {
	for _, fake := range qp.fake {
		blankPage(fake.UAR)
	}
	first := len(qp.sq.requests)
	for i := range chain {
		wr := &chain[i].SendWR
		w.exceptJam(qp, wr)
		check(w.post(qp, wr))
		r := request{op: wr.Op, length: total(wr.Bufs) + len(wr.Inline), signaled: qp.opts.SignalAll || wr.Flags&uverbs.Signaled != 0}
		if qp.unsignaled++; r.signaled {
			qp.unsignaled = 0
		}
		qp.sq.requests = append(qp.sq.requests, r)
	}
	check(qp.ours.SQ().Submit(), qp.theirs.PostSend(chain...))
	if w.tamper != nil {
		w.tamper(qp.fake[ours], block(qp.fake[ours], qp.sq.head))
	}
	for i := range chain {
		qp.sq.requests[first+i].at = qp.sq.head
		qp.sq.head += w.compareSendWQE(qp, qp.sq.head)
	}
	w.seen["sends"] += len(chain)
	w.note("send counter wraps", qp.sq.head>>16 != qp.sq.requests[first].at>>16)
	qp.compareRecords()
	w.compareDoorbells(qp)
}

func (w *world) postReceive(qp *queuePair, id uint64, bufs []uverbs.Buf) error {
	if len(bufs) == 1 && w.oneIn(2) {
		w.seen["Recv"]++
		return qp.ours.RQ().Recv(id, bufs[0])
	}
	w.seen["Post: receive"]++
	return qp.ours.RQ().Post(id, bufs...)
}

func (w *world) receive(qp *queuePair) {
	if len(qp.rq.requests) == qp.caps.RecvDepth {
		w.refuseReceive(qp, 1, uverbs.ErrQueueFull)
		return
	}
	bufs, sges := w.buffers(w.listLength(qp.caps.RecvSGEs), 0)
	w.receiveInto(qp, bufs, sges)
}

func (w *world) receiveInto(qp *queuePair, bufs []uverbs.Buf, sges []libverbs.SGE) {
	id, rq := w.Uint64(), &qp.rq
	check(w.postReceive(qp, id, bufs), qp.theirs.PostRecv(id, sges))
	qp.compareReceiveWQE(rq.head)
	qp.compareRecords()
	rq.requests = append(rq.requests, request{at: rq.head, length: total(bufs)})
	rq.head++
	w.seen["receives"]++
	w.note("receive ring wraps", rq.head%qp.caps.RecvDepth == 0)
	w.note("receive counter wraps", rq.head%(1<<16) == 0)
}

// overreach posts a request that is one past the QP's capacities.
func (w *world) overreach(qp *queuePair) {
	w.refuseReceive(qp, qp.caps.RecvSGEs+1, uverbs.ErrTooManySGEs)
	long := libverbs.SendWR{SendWR: uverbs.SendWR{Op: uverbs.OpSend, Flags: uverbs.Signaled}}
	many := long
	long.Inline = w.memory[:qp.caps.Inline+1]
	w.refuseSend(qp, long, uverbs.ErrInlineTooLong)
	many.Bufs, many.SGEs = w.buffers(qp.caps.SendSGEs+1, 1)
	w.refuseSend(qp, many, uverbs.ErrTooManySGEs)
}

func (w *world) refuseSend(qp *queuePair, wr libverbs.SendWR, want error) {
	w.compareRefusal(qp, want, w.post(qp, &wr.SendWR), qp.theirs.PostSend(wr))
}

func (w *world) refuseReceive(qp *queuePair, count int, want error) {
	bufs, sges := w.buffers(count, 1)
	w.compareRefusal(qp, want, w.postReceive(qp, 0, bufs), qp.theirs.PostRecv(0, sges))
}

// compareRefusal checks that both refused. Which errno libmlx5 gives depends on
// the order of its checks, and is ENOMEM for nearly every cause.
func (w *world) compareRefusal(qp *queuePair, want, ourErr, theirErr error) {
	if !errors.Is(ourErr, want) || !errors.Is(theirErr, syscall.ENOMEM) && !errors.Is(theirErr, syscall.EINVAL) {
		failf("both should refuse, as %q:\npureverbs %v\nlibmlx5   %v", want, ourErr, theirErr)
	}
	w.seen["refused: "+want.Error()]++
	check(qp.ours.SQ().Submit())
	qp.compareRecords()
}
