package sim

import "encoding/binary"

// A receiveQueue learns of its WQEs from the record alone.
type receiveQueue struct {
	cq      *cq
	ring    []byte
	stride  int
	record  record
	scatter int // the most bytes of a message that go in the CQE

	head  uint16
	fault syndrome
}

func (r *receiveQueue) pending() bool {
	return len(r.ring) > 0 && uint16(r.record.load(receiveWord)) != r.head
}

// An arrival is how far the current message has come.
type arrival struct {
	opcode uint8
	offset uint64
}

// consume ends the receive at the head.
func (q *qp) consume(done *completion) {
	if done.syndrome != success {
		done.opcode = cqeReceiveError
	}
	done.counter = q.rq.head
	q.rq.head++
	q.complete(q.rq.cq, done)
}

// respond takes a packet from the QP's peer.
func (q *qp) respond(p *packet) answer {
	op := &operations[p.opcode]
	switch ahead := (p.psn - q.attr.RQPSN) & mask24; {
	case ahead > mask24/2:
		return answer{} // it looks like a duplicate, whose ACK means nothing to the sender
	case ahead > 0:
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
		if !q.rq.pending() {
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
	if failure != success {
		return q.refuse(failure)
	}

	q.attr.RQPSN = (p.psn + 1) & mask24
	q.arrival = arrival{p.opcode, p.offset + uint64(len(p.payload))}
	if p.last() {
		q.arrival = arrival{}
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

// refuse fails both ends of the connection.
func (q *qp) refuse(s syndrome) answer {
	q.fail()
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
	r := &q.host.fabric.receive
	r.fetch(&q.rq)
	switch {
	case p.offset+uint64(len(p.payload)) > r.length:
		return q.failReceive(localLength)
	case p.total <= uint64(q.rq.scatter):
		done.data = p.payload
	case !r.transfer(q.pd, p.offset, p.payload, true):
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
	memory := q.pd.translate(p.key, p.addr, p.total, access)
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
