//go:build linux && cgo

package oracle

import (
	"slices"

	"github.com/pureverbs/pureverbs/internal/ib"
	"github.com/pureverbs/pureverbs/tests/fakemlx5"
	"github.com/pureverbs/pureverbs/tests/oracle/libverbs"
	"github.com/pureverbs/pureverbs/uverbs"
)

type completionQueue struct {
	ours   *uverbs.CQ
	theirs libverbs.CQ
	fake   [2]*fakemlx5.CQ

	solicitedOnly, armed bool
	waiting              []completion // pushed, and not yet polled
}

type queuePair struct {
	ours   *uverbs.QP
	theirs libverbs.QP
	fake   [2]*fakemlx5.QP

	opts       uverbs.QPOptions
	caps       uverbs.QPCaps
	sq, rq     workQueue
	unsignaled int  // sends since the last signaled one
	blueFlame  bool // whether ours should have a register to itself
	register   register
}

// A workQueue is the device's view of a send or receive queue.
type workQueue struct {
	cq       *completionQueue
	head     int       // in blocks or receives, since the last reset
	requests []request // posted, and not yet retired by a poll
	done     int       // how many of them a CQE covers
}

// A request is what the device remembers of a WQE.
type request struct {
	op       uverbs.Opcode // 0 for a receive
	at       int           // the queue's head when it was posted
	length   int
	signaled bool
}

func (w *world) createCQ(size int) *completionQueue {
	opts := uverbs.CQOptions{Size: size, Vector: w.IntN(4), SolicitedOnly: w.oneIn(2)}
	cq := &completionQueue{ours: must(w.ctx.CreateCQ(opts)), theirs: must(w.cCtx.CreateCQ(opts)), solicitedOnly: opts.SolicitedOnly}
	cq.fake = [2]*fakemlx5.CQ{w.devices[ours].LastCQ(), w.devices[theirs].LastCQ()}
	w.compareCommands()
	same("CQ size", cq.ours.Size(), cq.theirs.Size())
	same("CQ's page is write-combining", cq.fake[ours].UAR.WriteCombining, cq.fake[theirs].UAR.WriteCombining)
	cq.compareMemory()
	w.cqs = append(w.cqs, cq)
	return cq
}

// smallQP returns options for a QP whose rings soon wrap.
func (w *world) smallQP() uverbs.QPOptions {
	return uverbs.QPOptions{
		SendDepth: w.upTo(6), RecvDepth: w.upTo(6), SendSGEs: min(w.upTo(5), 30), RecvSGEs: min(w.upTo(5), 30),
		Inline: min(w.upTo(10)-1, 800), SignalAll: w.oneIn(4), ScatterToCQE: uverbs.Scatter(w.IntN(3)),
	}
}

// createQP returns nil if both libraries refuse.
func (w *world) createQP(opts uverbs.QPOptions) *queuePair {
	qp := &queuePair{opts: opts, sq: workQueue{cq: pick(w, w.cqs)}, rq: workQueue{cq: pick(w, w.cqs)}}
	opts.SendCQ, opts.RecvCQ = qp.sq.cq.ours, qp.rq.cq.ours
	var errs [2]error
	qp.ours, errs[ours] = w.pd.CreateQP(opts)
	qp.theirs, qp.caps, errs[theirs] = w.cPD.CreateQP(qp.sq.cq.theirs, qp.rq.cq.theirs, opts)
	if (errs[ours] == nil) != (errs[theirs] == nil) {
		failf("create a QP with %+v:\npureverbs %v\nlibmlx5   %v", qp.opts, errs[ours], errs[theirs])
	}
	w.compareCommands()
	if errs[ours] != nil {
		w.seen["QP refused"]++
		return nil
	}
	w.seen["QP created"]++
	same("QP capacities", qp.ours.Caps(), qp.caps)
	qp.fake = [2]*fakemlx5.QP{w.devices[ours].LastQP(), w.devices[theirs].LastQP()}
	qp.blueFlame = qp.fake[theirs].UAR.WriteCombining && !w.outOfBlueFlame()
	same("QP's page is write-combining", qp.fake[ours].UAR.WriteCombining, qp.blueFlame)
	qp.compareRecords()
	w.qps = append(w.qps, qp)
	return qp
}

func (qp *queuePair) compareRecords() {
	sameBytes("QP doorbell record", qp.fake[ours].Record, qp.fake[theirs].Record)
}

func (w *world) modify(qp *queuePair, attr uverbs.QPAttr, mask uverbs.QPMask) {
	check(qp.ours.Modify(attr, mask|uverbs.AttrState), qp.theirs.Modify(attr, mask|uverbs.AttrState))
	w.compareCommands()
	qp.compareRecords()
}

// connect takes a QP from Reset to RTS, with random attributes.
func (w *world) connect(qp *queuePair) {
	a := uverbs.QPAttr{
		Access: uverbs.Access(w.IntN(16)), Port: 1, PKeyIndex: w.IntN(128), MTU: 256 << w.IntN(5),
		DestQPN: w.Uint32N(1 << 24), RecvPSN: w.Uint32N(1 << 24), SendPSN: w.Uint32N(1 << 24),
		ReadDepth: w.IntN(17), PeerReadDepth: w.IntN(17), Retries: w.IntN(8), RNRRetries: w.IntN(8),
		AckTimeout: ib.AckTimeoutOf(uint8(w.IntN(32))), RNRTimer: ib.RNRTimerOf(uint8(w.IntN(32))),
		Path: uverbs.Path{Port: 1, SL: uint8(w.IntN(16)), RateCode: uint8(w.IntN(16))},
	}
	p := &a.Path
	if w.link == fakemlx5.InfiniBand {
		p.LID, p.PathBits = uint16(w.Uint32()), uint8(w.IntN(128))
	}
	if w.link == fakemlx5.RoCE || w.oneIn(2) {
		w.fill(p.GID[:])
		p.GIDIndex, p.HopLimit, p.TrafficClass, p.FlowLabel = w.IntN(256), uint8(w.Uint32()), uint8(w.Uint32()), w.Uint32N(1<<20)
	}
	for _, fake := range qp.fake {
		poison(fake.SQ)
		poison(fake.RQ)
	}
	for a.State = uverbs.StateInit; a.State <= uverbs.StateRTS; a.State++ {
		w.refuseSend(qp, w.randomSend(qp), uverbs.ErrQPState)
		if a.State == uverbs.StateInit {
			w.refuseReceive(qp, 1, uverbs.ErrQPState)
		} else if w.oneIn(2) {
			w.receive(qp)
		}
		required, _, _ := ib.Transition(ib.RC, uint8(a.State-1), uint8(a.State))
		w.modify(qp, a, uverbs.QPMask(required))
	}
}

func (w *world) reset(qp *queuePair) {
	if w.oneIn(2) {
		w.modify(qp, uverbs.QPAttr{State: uverbs.StateError}, 0)
		w.send(qp, 1)
	}
	w.modify(qp, uverbs.QPAttr{State: uverbs.StateReset}, 0)
	w.compareCleaning(qp, "reset")
	qp.sq, qp.rq, qp.unsignaled = workQueue{cq: qp.sq.cq}, workQueue{cq: qp.rq.cq}, 0
}

func (w *world) destroyQP(qp *queuePair) {
	check(qp.ours.Close(), qp.theirs.Close())
	w.compareCommands()
	w.compareCleaning(qp, "destroy")
	w.qps = slices.DeleteFunc(w.qps, func(q *queuePair) bool { return q == qp })
}

// compareCleaning follows a verb that drops the QP's completions.
func (w *world) compareCleaning(qp *queuePair, verb string) {
	for _, cq := range []*completionQueue{qp.sq.cq, qp.rq.cq} {
		before := len(cq.waiting)
		cq.waiting = slices.DeleteFunc(cq.waiting, func(c completion) bool { return c.qp == qp })
		w.note(verb+" cleans a shared CQ", len(cq.waiting) < before && len(cq.waiting) > 0)
		cq.compareMemory()
	}
}
