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
	host              *Host
	pd                *pd
	kind              uint8
	number, userIndex uint32
	uar               uint32
	record            record
	caps              abi.QPCap
	signalAll         bool
	element           uint64 // the user's name for it, in events
	async             *eventFile
	groups            []membership

	state       uint8
	known       uint8           // the state that the driver last set or read
	established bool            // a packet has come
	attr        abi.QueryQPResp // its PSNs are the next to send and to expect
	noReads     bool            // the peer was given a read depth of 0
	sq          sendQueue
	rq          receiveQueue
	arrival     arrival

	next   *qp // in the fabric's list, if queued
	queued bool
	timer  *time.Timer
}

func (q *qp) mtu() int {
	if q.kind == ib.UD {
		return maxMTU
	}
	return ib.MTUBytes(q.attr.PathMTU)
}

func (q *qp) receiving() bool { return q.state >= ib.RTR && q.state != ib.Error }

func (q *qp) raise(event uint32) { q.async.raise(q.element, event) }

// turn does a bounded amount of the QP's work.
func (q *qp) turn() {
	if q.state == ib.RTS {
		q.transmit()
	}
	if q.state == ib.SQE {
		q.flushSends()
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
	q.rq.receiveState, q.established = receiveState{}, false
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

// complete writes a CQE. The QP fails with the request, or if the CQ overruns. A
// failed send stops only the send queue of a UC or UD QP.
func (q *qp) complete(c *cq, done *completion) {
	done.qpn, done.userIndex = q.number, q.userIndex
	q.host.countFailure(done)
	switch written := c.push(done); {
	case q.state == ib.Error:
	case !written:
		q.raise(eventQPFatal)
		q.fail()
	case done.opcode == cqeRequestError && q.kind != ib.RC:
		q.state = ib.SQE
	case done.syndrome != success:
		q.fail()
	}
}

func (q *qp) flushSends() {
	s := &q.sq
	if n := len(s.held); n > 0 {
		s.end, s.held = s.held[n-1].end, s.held[:0]
	}
	for s.pending() {
		var head [doorbellSize]byte
		s.read(head[:], s.head)
		q.retire(head[:], &completion{syndrome: flushed})
	}
}

// flush leaves an SRQ alone, but for a receive that the QP has already claimed.
func (q *qp) flush() {
	q.flushSends()
	r := &q.rq
	for r.claimed || r.pending() {
		q.consume(&completion{syndrome: flushed})
	}
	if r.shared == nil {
		q.host.fabric.sweepAfter(minSweep)
		return
	}
	delete(q.host.fabric.failed, q) // it has no receives to look for
	if !r.ended {
		r.ended = true
		q.raise(eventLastWQE)
	}
}
