package sim

import (
	"slices"
	"time"

	"github.com/pureverbs/pureverbs/internal/ib"
)

// A sendQueue runs one request at a time, to its end. Every fence is thus obeyed.
type sendQueue struct {
	cq      *cq
	ring    []byte
	scatter int // the most bytes of a response that go in the CQE
	sendState
}

// sendState is what a reset clears.
type sendState struct {
	head, end uint16 // in blocks: the current WQE, and how far doorbells reach
	held      []batch
	sent      uint64 // bytes of the current WQE
	fault     syndrome
	fenceDue  bool // the last WQE was a UMR

	retries, rnrRetries uint8     // since the last progress
	resume              time.Time // no packet before this, if it is set
	stalled             bool      // waiting for an ACK, with no timer
}

func (s *sendQueue) pending() bool { return s.head != s.end && len(s.ring) > 0 }

// read fills b from the ring, starting at a block and wrapping at the end.
func (s *sendQueue) read(b []byte, block uint16) {
	for at := int(block) * blockSize; len(b) > 0; at = 0 {
		from := s.ring[at%len(s.ring):]
		n := min(len(b), len(from))
		move(b, from[:n])
		b = b[n:]
	}
}

// packetsPerTurn bounds how long a QP holds the fabric's lock.
const packetsPerTurn = 64

func (q *qp) transmit() {
	s, r := &q.sq, &q.host.fabric.request
	fetched := false
	for range packetsPerTurn {
		if q.state != ib.RTS || !q.ready() {
			return
		}
		failure := success
		if !fetched {
			failure = r.fetch(q)
		}
		if s.fault != success {
			failure, s.fault = s.fault, success
		}
		head := s.head
		if failure == success {
			failure = q.sendPacket(r)
		}
		if failure != success {
			q.retire(r.control(), &completion{syndrome: failure})
		}
		fetched = s.head == head
	}
	q.host.fabric.schedule(q)
}

// ready reports whether a packet may go now. If only time is wanting, it sets the
// timer.
func (q *qp) ready() bool {
	s := &q.sq
	if !s.resume.IsZero() {
		if time.Now().Before(s.resume) {
			q.wakeAt(s.resume)
			return false
		}
		s.resume = time.Time{}
	}
	for !s.pending() && len(s.held) > 0 {
		if time.Now().Before(s.held[0].due) {
			q.wakeAt(s.held[0].due)
			return false
		}
		s.end = s.held[0].end
		s.held = slices.Delete(s.held, 0, 1)
	}
	return s.pending() && !s.stalled
}

// sendPacket tries the next packet of r, and retires r if that was its last. It
// returns the syndrome if r has failed.
func (q *qp) sendPacket(r *request) syndrome {
	s, p := &q.sq, &q.host.fabric.packet
	if r.opcode == opUMR && !q.changeWindow(r) {
		return windowBind
	}
	if r.opcode == opNop || r.opcode == opUMR {
		q.retire(r.control(), &completion{})
		return success
	}
	p.header, p.from, p.psn, p.offset = r.header, q, q.attr.SQPSN, s.sent
	p.payload = p.buffer[:min(r.total-s.sent, uint64(q.mtu()))]
	fetches := operations[r.opcode].fetches
	if !fetches && !r.transfer(q.pd, s.sent, p.payload, false) {
		return localProtection
	}
	if q.kind == ib.UD {
		p.deliverDatagram(&r.address)
	} else if a := p.deliver(); a.kind != acknowledged && q.kind == ib.RC {
		return q.retry(a)
	}
	q.attr.SQPSN = (p.psn + 1) & mask24
	s.retries, s.rnrRetries = 0, 0

	var done completion
	if fetches {
		done.length = uint32(r.total)
		if r.total <= uint64(s.scatter) && r.control().signaled() {
			done.data = p.payload
		} else if !r.transfer(q.pd, s.sent, p.payload, true) {
			return localProtection
		}
	}
	if s.sent += uint64(len(p.payload)); p.last() {
		q.retire(r.control(), &done)
	}
	return success
}

// retry arranges for a packet to go again, or returns why it will not.
func (q *qp) retry(a answer) syndrome {
	const forEver = 7
	s := &q.sq
	switch a.kind {
	case refused:
		return a.syndrome
	case outOfSequence:
		q.host.counts[sequenceNAKs]++
	case notReady:
		q.host.counts[rnrNAKs]++
		if q.attr.RNRRetry != forEver && s.rnrRetries >= q.attr.RNRRetry {
			return rnrRetryExceeded
		}
		s.rnrRetries++
		s.retries, s.resume = 0, time.Now().Add(ib.RNRTimerOf(a.rnrTimer))
		return success
	case silence:
		if s.stalled = q.attr.Timeout == 0; s.stalled {
			return success
		}
		q.host.counts[ackTimeouts]++
		s.resume = time.Now().Add(ib.AckTimeoutOf(q.attr.Timeout))
	}
	if s.retries >= q.attr.RetryCnt {
		s.fault = retryExceeded // once the last timeout has passed
	}
	s.retries++
	return success
}

// retire ends the WQE at the head, with a CQE if it asked for one or failed.
func (q *qp) retire(c control, done *completion) {
	s := &q.sq
	done.opcode, done.wqeOpcode, done.counter = cqeRequest, c.opcode(), s.head
	s.head += min(c.blocks(), s.end-s.head)
	s.sent, s.fenceDue = 0, c.opcode() == opUMR && done.syndrome == success
	if done.syndrome != success {
		done.opcode = cqeRequestError
	} else if !c.signaled() {
		return
	}
	q.complete(s.cq, done)
}
