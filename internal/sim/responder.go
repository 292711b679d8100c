package sim

import (
	"encoding/binary"

	"github.com/pureverbs/pureverbs/internal/ib"
)

// An arrival is how far the current message has come.
type arrival struct {
	opcode uint8
	offset uint64
}

// respond takes a packet from the QP's peer. On UC nobody hears the answer, so any but
// an ACK drops the rest of the message.
func (q *qp) respond(p *packet) answer {
	op := &operations[p.opcode]
	if q.state == ib.RTR && !q.established {
		q.raise(eventEstablished)
	}
	q.established = true
	if q.kind == ib.UC && p.offset == 0 {
		q.attr.RQPSN, q.arrival = p.psn, arrival{}
	}
	switch ahead := (p.psn - q.attr.RQPSN) & mask24; {
	case ahead > mask24/2:
		q.host.counts[duplicates]++
		return answer{} // it looks like a duplicate, whose ACK means nothing to the sender
	case ahead > 0:
		q.host.counts[outOfOrder]++
		return answer{kind: outOfSequence}
	}
	if n := len(p.payload); n > q.mtu() || n < q.mtu() && !p.last() {
		if op.fetches {
			return answer{kind: refused, syndrome: badResponse}
		}
		return q.refuse(remoteInvalid)
	}
	if p.offset != q.arrival.offset || p.offset > 0 && p.opcode != q.arrival.opcode || !q.permits(op.access) {
		return q.refuse(remoteInvalid)
	}

	// A write needs its receive only for its last packet.
	if op.arrival != 0 && (op.access == 0 || p.last()) {
		if !q.claim() {
			return answer{kind: notReady, rnrTimer: q.attr.MinRNRTimer}
		}
		if fault := q.rq.fault; fault != success {
			q.rq.fault = success
			return q.refuse(q.failReceive(fault))
		}
	}
	done := completion{opcode: op.arrival, solicited: p.solicited, length: uint32(p.total), imm: p.imm, sourceQPN: p.from.number}
	if q.host.fabric.infiniBand {
		done.sourceLID = p.from.host.lid
	}
	var failure syndrome
	if op.access == 0 {
		failure = q.scatter(p, &done)
	} else {
		failure = q.access(p, op.access)
	}
	if failure == success && p.opcode == opSendInvalidate && p.last() && !q.invalidate(p.imm) {
		failure = remoteAccess
	}
	if failure != success {
		return q.refuse(failure)
	}

	q.attr.RQPSN = (p.psn + 1) & mask24
	q.arrival = arrival{p.opcode, p.offset + uint64(len(p.payload))}
	if p.last() {
		q.arrival = arrival{}
		q.host.countRequest(op.access)
		if op.arrival != 0 {
			q.consume(&done)
		}
	}
	return answer{kind: acknowledged}
}

func (q *qp) permits(access uint32) bool {
	allowed := q.attr.QPAccessFlags
	if q.noReads {
		allowed &= allowWrite
	}
	return allowed&access == access
}

// refuse fails both ends of an RC connection. An event says why, unless a receive has.
func (q *qp) refuse(s syndrome) answer {
	event := uint32(eventQPRequest)
	if s == remoteAccess {
		event = eventQPAccess
		q.host.counts[accessRefused]++
	}
	if q.kind == ib.RC && q.state != ib.Error {
		q.raise(event)
		q.fail()
	}
	return answer{kind: refused, syndrome: s}
}

// failReceive fails the receive at the head, and returns what the sender is told.
func (q *qp) failReceive(s syndrome) syndrome {
	q.consume(&completion{syndrome: s})
	if s == localLength {
		return remoteInvalid
	}
	return remoteOperation
}

// scatter places a packet of a send. Bytes that go in the CQE meet no key.
func (q *qp) scatter(p *packet, done *completion) syndrome {
	r := q.fetchReceive()
	switch {
	case p.offset+uint64(len(p.payload)) > r.length:
		return q.failReceive(localLength)
	case p.total <= uint64(q.rq.scatter):
		done.data = p.payload
	case !r.transfer(r.pd, p.offset, p.payload, true):
		return q.failReceive(localProtection)
	}
	return success
}

// access does a packet of a write, a read or an atomic.
func (q *qp) access(p *packet, access uint32) syndrome {
	if p.total == 0 {
		return success // and needs no key
	}
	if access == allowAtomic && p.addr%8 != 0 {
		return remoteInvalid
	}
	memory := q.reach(p.key, p.addr, p.total, access)
	if memory == nil {
		return remoteAccess
	}
	memory = memory[p.offset:][:len(p.payload)]
	if access == allowWrite {
		publish(memory, p.payload)
		return success
	}
	move(p.payload, memory)
	if access == allowAtomic { // the fabric's lock makes it so
		old := binary.NativeEndian.Uint64(p.payload)
		if p.opcode == opFetchAdd {
			storeWord(memory, old+p.operand)
		} else if old == p.compare {
			storeWord(memory, p.operand)
		}
	}
	return success
}
