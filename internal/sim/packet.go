package sim

import (
	"net/netip"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
)

// A header is what every packet of a message says about it.
type header struct {
	opcode           uint8
	solicited        bool
	imm, key         uint32
	addr, total      uint64
	operand, compare uint64 // of an atomic
}

// A packet is up to an MTU of a message. For a read or an atomic, the responder
// fills the payload.
type packet struct {
	header
	from    *qp
	psn     uint32
	offset  uint64 // in the message
	payload []byte // in buffer
	buffer  [maxMTU]byte
}

func (p *packet) last() bool { return p.offset+uint64(len(p.payload)) == p.total }

// An answer is what comes back for a packet.
type answer struct {
	kind     answerKind
	rnrTimer uint8    // if notReady
	syndrome syndrome // if refused
}

type answerKind uint8

const (
	silence answerKind = iota
	acknowledged
	outOfSequence
	notReady
	refused
)

// destination returns the QP that q's packets reach, or nil.
func (q *qp) destination() *qp {
	if h := q.host.follow(&q.attr.Dest); h != nil {
		return h.qps[q.attr.DestQPNum]
	}
	return nil
}

// follow returns the host that a unicast path leads to, or nil.
func (h *Host) follow(path *abi.QPDest) *Host {
	f := h.fabric
	to := f.byGID[netip.AddrFrom16(path.DGID)]
	if f.infiniBand {
		if path.DLID == 0 || int(path.DLID) > len(f.hosts) || path.IsGlobal != 0 && to != f.hosts[path.DLID-1] {
			return nil
		}
		to = f.hosts[path.DLID-1]
	}
	if !h.reaches(to) {
		return nil
	}
	return to
}

// connectedTo reports whether q takes packets from peer: it must be ready, be of
// the same type, name peer as its own destination, and on RoCE use the same GIDs and
// version.
func (q *qp) connectedTo(peer *qp) bool {
	if !q.receiving() || q.kind != peer.kind || q.destination() != peer {
		return false
	}
	if q.host.fabric.infiniBand {
		return true
	}
	ours, theirs := q.host.gids[q.attr.Dest.SGIDIndex], peer.host.gids[peer.attr.Dest.SGIDIndex]
	return ours.kind == theirs.kind && ours.addr.As16() == peer.attr.Dest.DGID && theirs.addr.As16() == q.attr.Dest.DGID
}

// deliver carries a packet across the fabric, and the answer back.
func (p *packet) deliver() answer {
	from := p.from
	there, back := len(p.payload), 0
	if operations[p.opcode].fetches {
		there, back = back, there
	}
	from.host.countSent(there, unicastSent)
	h := from.host.follow(&from.attr.Dest)
	if h == nil {
		return answer{}
	}
	h.countReceived(there, unicastReceived)
	to := h.qps[from.attr.DestQPNum]
	if to == nil || !to.connectedTo(from) {
		return answer{}
	}
	a := to.respond(p)
	if a.kind != acknowledged {
		back = 0
	}
	if from.kind == ib.RC && a.kind != silence {
		h.countSent(back, unicastSent)
		from.host.countReceived(back, unicastReceived)
	}
	return a
}
