package sim

import (
	"time"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
)

// The words of a QP's record.
const (
	receiveWord = 0
	sendWord    = 1
)

// A qp is a queue pair.
type qp struct {
	users
	host              *Host
	pd                *pd
	kind              uint8
	number, userIndex uint32
	uar               uint32
	record            record
	caps              abi.QPCap
	signalAll         bool

	state   uint8
	attr    abi.QueryQPResp // its PSNs are the next to send and to expect
	noReads bool            // the peer was given a read depth of 0
	sq      sendQueue
	rq      receiveQueue
	arrival arrival

	next   *qp // in the fabric's list, if queued
	queued bool
	timer  *time.Timer
}

func (q *qp) mtu() int { return ib.MTUBytes(q.attr.PathMTU) }

// turn does a bounded amount of the QP's work.
func (q *qp) turn() {
	if q.state == ib.RTS {
		q.transmit()
	}
	if q.state == ib.Error {
		q.flush()
	}
}

// wakeAt gives the QP a turn at a later time.
func (q *qp) wakeAt(t time.Time) {
	if q.timer != nil { // spare the closure
		q.timer.Reset(time.Until(t))
		return
	}
	q.host.fabric.setTimer(&q.timer, time.Until(t), func(f *Fabric) { f.schedule(q) })
}

// reset forgets all work. In Reset, the QP touches no memory.
func (q *qp) reset() {
	q.state, q.attr, q.arrival = ib.Reset, abi.QueryQPResp{}, arrival{}
	q.sq.sendState = sendState{}
	q.rq.head, q.rq.fault = 0, success
	delete(q.host.fabric.failed, q)
	if q.timer != nil {
		q.timer.Stop()
	}
}

// fail moves the QP to Error. Its requests are flushed in its next turn.
func (q *qp) fail() {
	q.state = ib.Error
	q.host.fabric.failed[q] = struct{}{}
	q.host.fabric.schedule(q)
}

// complete writes a CQE. The QP fails with the request, or if the CQ overruns.
func (q *qp) complete(c *cq, done *completion) {
	done.qpn, done.userIndex = q.number, q.userIndex
	if written := c.push(done); (!written || done.syndrome != success) && q.state != ib.Error {
		q.fail()
	}
}

func (q *qp) flush() {
	s := &q.sq
	if n := len(s.held); n > 0 {
		s.end, s.held = s.held[n-1].end, s.held[:0]
	}
	for s.pending() {
		var head [doorbellSize]byte
		s.read(head[:], s.head)
		q.retire(head[:], &completion{syndrome: flushed})
	}
	for q.rq.pending() {
		q.consume(&completion{syndrome: flushed})
	}
	q.host.fabric.sweepAfter(minSweep)
}
