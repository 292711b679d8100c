package sim

import (
	"net/netip"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
)

const (
	addressSize    = 48
	grhSize        = 40 // and the room that leads a UD receive
	ipv4Size       = 20
	groupQPN       = mask24
	controlledQKey = 1 << 31 // privileged in a QP; in a WQE, it stands for the QP's own
)

// An address is the address vector of a UD WQE, taken apart.
type address struct {
	path      abi.QPDest
	source    gid // if the path is global
	mac       [6]byte
	qpn, qkey uint32
}

// parse reports whether the vector makes sense on the QP's link layer.
func (a *address) parse(b []byte, q *qp) bool {
	const extended, hasGRH, firstUDPPort = 1 << 31, 1 << 30, 0xc000
	dest, route := be.Uint32(b[8:]), be.Uint32(b[28:])
	*a = address{qkey: be.Uint32(b), qpn: dest & mask24, mac: [6]byte(b[20:]), path: abi.QPDest{
		DLID: be.Uint16(b[14:]), TrafficClass: b[26], HopLimit: b[27],
		SGIDIndex: uint8(route >> 20), FlowLabel: route & (1<<20 - 1), DGID: [16]byte(b[32:]),
	}}
	if a.qkey&controlledQKey != 0 {
		a.qkey = q.attr.Qkey
	}
	roce := !q.host.fabric.infiniBand
	if dest&^mask24 != extended || roce && route&hasGRH != 0 { // RoCE always has one, and reserves the bit
		return false
	}
	if !roce {
		if a.path.SL = b[12] & 0xf; route&hasGRH == 0 {
			return true
		}
	}
	if int(a.path.SGIDIndex) >= len(q.host.gids) {
		return false
	}
	a.path.IsGlobal, a.source = 1, q.host.gids[a.path.SGIDIndex]
	return !a.overUDP() || a.path.DLID >= firstUDPPort // the source port takes the LID's place
}

func (a *address) overUDP() bool { return a.source.kind == abi.IB_UVERBS_GID_TYPE_ROCE_V2 }

// deliverDatagram carries a datagram to its QP, or to every QP in its group, the
// sender's included.
func (p *packet) deliverDatagram(a *address) {
	from, to := p.from.host, netip.AddrFrom16(a.path.DGID)
	f, size := from.fabric, len(p.payload)
	group, framed := isGroupLID(a.path.DLID), true
	if !f.infiniBand {
		group = to.IsMulticast()
		framed = a.mac == f.macOf(to) && (!a.overUDP() || to.Is4In6() == a.source.addr.Is4In6())
	}
	if !group {
		from.countSent(size, unicastSent)
		if h := from.follow(&a.path); h != nil && framed {
			h.countReceived(size, unicastReceived)
			h.qps[a.qpn].takeDatagram(p, a)
		}
		return
	}
	from.countSent(size, multicastSent)
	if !framed || a.path.IsGlobal == 0 || a.qpn != groupQPN {
		return
	}
	for _, h := range f.hosts {
		if members := h.groups[to]; len(members) > 0 && from.reaches(h) {
			h.countReceived(size, multicastReceived)
			for _, q := range members {
				q.takeDatagram(p, a)
			}
		}
	}
}

// takeDatagram completes a receive, or drops the datagram. q may be nil.
func (q *qp) takeDatagram(p *packet, a *address) {
	if q == nil || q.kind != ib.UD || !q.receiving() || a.qkey != q.attr.Qkey || !q.claim() {
		return
	}
	done := completion{
		opcode: operations[p.opcode].arrival, solicited: p.solicited, length: grhSize + uint32(p.total), imm: p.imm,
		sourceQPN: p.from.number, sl: a.path.SL, hasHeader: a.path.IsGlobal != 0,
	}
	if q.host.fabric.infiniBand {
		done.sourceLID = p.from.host.lid
	}
	var room [grhSize]byte
	header := a.networkHeader(&room, p)
	switch r := q.fetchReceive(); {
	case q.rq.fault != success:
		done.syndrome, q.rq.fault = q.rq.fault, success
	case uint64(done.length) > r.length:
		done.syndrome = localLength
	case !r.transfer(r.pd, uint64(grhSize-len(header)), header, true), !r.transfer(r.pd, grhSize, p.payload, true):
		done.syndrome = localProtection
	}
	q.consume(&done)
}

// networkHeader returns a GRH, an IPv6 or IPv4 header, or nothing. In the receive it
// ends where the payload starts, and the bytes before it are left as they were.
func (a *address) networkHeader(room *[grhSize]byte, p *packet) []byte {
	const (
		transport, udpSize = 12 + 8 + 4, 8 // BTH, DETH and ICRC
		nextBTH, nextUDP   = 0x1b, 17
		dontFragment       = 0x40
	)
	path, source := &a.path, a.source.addr.As16()
	if path.IsGlobal == 0 {
		return nil
	}
	length, next := uint16(transport+(p.total+3)&^3), byte(nextBTH)
	if p.opcode == opSendImm {
		length += 4
	}
	if a.overUDP() {
		length, next = length+udpSize, nextUDP
	}
	if b := room[:]; !a.overUDP() || !a.source.addr.Is4In6() {
		be.PutUint32(b, 6<<28|uint32(path.TrafficClass)<<20|path.FlowLabel)
		be.PutUint16(b[4:], length)
		b[6], b[7] = next, path.HopLimit
		copy(b[8:], source[:])
		copy(b[24:], path.DGID[:])
		return b
	}
	b := room[:ipv4Size]
	b[0], b[1], b[6], b[8], b[9] = 0x45, path.TrafficClass, dontFragment, path.HopLimit, next
	be.PutUint16(b[2:], ipv4Size+length)
	copy(b[12:], source[12:])
	copy(b[16:], path.DGID[12:])
	var sum uint32
	for i := 0; i < len(b); i += 2 {
		sum += uint32(be.Uint16(b[i:]))
		sum = sum&0xffff + sum>>16
	}
	be.PutUint16(b[10:], ^uint16(sum))
	return b
}
