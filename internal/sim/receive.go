package sim

// A receiveQueue learns of its WQEs from the record alone. With an SRQ it has no ring.
type receiveQueue struct {
	cq      *cq
	ring    []byte
	stride  int
	record  record
	scatter int // the most bytes of a message that go in the CQE
	shared  *srq
	receiveState
}

// receiveState is what a reset clears.
type receiveState struct {
	head    uint16 // the current WQE: a count, or an index in the SRQ
	claimed bool   // head is ours, from the SRQ
	ended   bool   // the last WQE event has been raised
	fault   syndrome
}

func (r *receiveQueue) pending() bool {
	return len(r.ring) > 0 && uint16(r.record.load(receiveWord)) != r.head
}

// claim reports whether there is a receive for the current message. One from an SRQ
// stays with the QP until it completes, even if UC drops that message.
func (q *qp) claim() bool {
	r := &q.rq
	if r.shared != nil && !r.claimed {
		r.head, r.claimed = r.shared.take()
	}
	if r.claimed || r.pending() {
		return true
	}
	q.host.counts[outOfBuffer]++
	return false
}

// consume ends the receive at the head.
func (q *qp) consume(done *completion) {
	if done.syndrome != success {
		done.opcode = cqeReceiveError
	}
	done.counter = q.rq.head
	q.rq.head, q.rq.claimed = q.rq.head+1, false
	q.complete(q.rq.cq, done)
}

// A receive is a receive WQE, read and taken apart.
type receive struct {
	wqe [maxRecvWQE]byte
	pd  *pd // of its keys
	list
}

// fetchReceive reads the WQE at the head, into the fabric's scratch space.
func (q *qp) fetchReceive() *receive {
	r, rq := &q.host.fabric.receive, &q.rq
	var segments []byte
	if s := rq.shared; s != nil {
		r.pd, segments = s.pd, s.wqe(rq.head)[segmentSize:]
	} else {
		r.pd, segments = q.pd, rq.ring[int(rq.head)*rq.stride%len(rq.ring):][:rq.stride]
	}
	b := r.wqe[:len(segments)]
	move(b, segments)
	for r.clear(); len(b) > 0 && pointer(b).key != endOfList; b = b[segmentSize:] {
		r.add(pointer(b))
	}
	return r
}

// An srq is a shared receive queue. The record counts its WQEs, and the first segment
// of each names the next.
type srq struct {
	users
	pd      *pd
	element uint64 // the user's name for it, in events
	async   *eventFile
	ring    []byte
	stride  int
	record  record
	sges    uint32

	next, taken uint16 // an index, and a count
	limit       uint16 // 0 unless armed
	broken      bool
}

func (s *srq) entries() int { return len(s.ring) / s.stride }

func (s *srq) wqe(index uint16) []byte { return s.ring[int(index)*s.stride:][:s.stride] }

// take returns the index of the oldest WQE, if there is one. It follows the link at
// once, so software must keep a spare WQE at the end of the list.
func (s *srq) take() (index uint16, ok bool) {
	posted := uint16(s.record.load(receiveWord)) - s.taken
	if posted == 0 || s.broken {
		return 0, false
	}
	var link [4]byte
	move(link[:], s.wqe(s.next)[:len(link)])
	index, s.next = s.next, be.Uint16(link[2:])
	if s.broken = int(posted) >= s.entries() || int(s.next) >= s.entries() || s.next == index; s.broken {
		s.async.raise(s.element, eventSRQError)
		return 0, false
	}
	s.taken++
	if posted-1 < s.limit {
		s.limit = 0
		s.async.raise(s.element, eventSRQLimit)
	}
	return index, true
}
