package sim

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
	"github.com/pureverbs/pureverbs/internal/sim/card"
)

// The room for private data in each message.
const (
	requestData = 56
	replyData   = 196
	rejectData  = 148
)

// The reasons for a rejection.
const (
	rejectTimeout    = 4
	rejectNoService  = 8
	rejectByConsumer = 28
	rejectOption     = 35
)

// defaultAckTimeout is what Linux works out from the packet lifetime and the
// card's ACK delay: about a second.
const defaultAckTimeout = 18

// newConnection starts id's end of a connection to a host.
func (id *cmID) newConnection(to *Host, state connState) *connection {
	id.state = idConnecting
	id.conn = &connection{id: id, to: to, state: state, psn: rand.Uint32() & mask24, ackTimeout: defaultAckTimeout}
	return id.conn
}

// offer records our parameters, and returns them as the peer will see them: the
// depths change places, and the private data is padded to the message's size.
func (c *connection) offer(p *abi.CMConnParam, size uint8) *abi.CMConnParam {
	c.peerReadDepth, c.readDepth = p.ResponderResources, p.InitiatorDepth
	seen := padded(p.PrivateData[:p.PrivateDataLen], size)
	seen.QPNum, seen.SRQ, seen.FlowControl = p.QPNum&mask24, min(p.SRQ, 1), p.FlowControl&1
	seen.ResponderResources, seen.InitiatorDepth = p.InitiatorDepth, p.ResponderResources
	seen.RNRRetryCount = min(p.RNRRetryCount, 7)
	return seen
}

func padded(data []byte, size uint8) *abi.CMConnParam {
	p := &abi.CMConnParam{PrivateDataLen: size}
	copy(p.PrivateData[:], data)
	return p
}

// learn records what the peer has offered.
func (c *connection) learn(peer *connection, p *abi.CMConnParam) {
	c.peer, c.peerQPN, c.rnrRetries = peer, p.QPNum, p.RNRRetryCount
	c.peerReadDepth, c.readDepth = p.ResponderResources, p.InitiatorDepth
}

func (id *cmID) connect(r *abi.CMConnect, _ []byte) error {
	p, room := &r.ConnParam, uint8(requestData)
	if id.qpType == ib.UD {
		room = lookupData
	}
	if p.Valid == 0 || id.state != idRouted || p.PrivateDataLen > room {
		return syscall.EINVAL
	}
	c := id.newConnection(id.host.fabric.byIP[id.dst.Addr()], requestSent)
	c.retries, c.tos, c.ece = min(p.RetryCount, 7), id.tos, r.ECE
	if id.ackTimeout != nil {
		c.ackTimeout = *id.ackTimeout & 31
	}
	seen := c.offer(p, room)
	seen.RetryCount = c.retries
	if id.qpType == ib.UD {
		seen.QPNum = 0
	}
	deliver := func() { c.deliverRequest(seen) }
	c.insist(func() { c.carry(card.ConnectRequest, deliver) })
	return nil
}

// deliverRequest is the passive host's answer to c's request.
func (c *connection) deliverRequest(p *abi.CMConnParam) {
	known := c.offspring
	if known != nil && known.state != connIdle && known.state != timeWait {
		if known.state == requestReceived && c.id.qpType != ib.UD { // a lookup gains no time
			known.send(card.ConnectWait, (*connection).bePatient)
		}
		return
	}
	listener, reason := c.to.listener(c.id.space, c.id.dst)
	switch {
	case listener == nil:
		c.turnAway(reason)
		return
	case listener.backlog == 0:
		return // dropped, and so sent again
	}
	listener.backlog--
	id := listener.file.newID(0, listener.space, listener.qpType)
	id.hidden, id.onDevice, id.src, id.dst = true, true, c.id.dst, c.id.src
	passive := id.newConnection(c.id.host, requestReceived)
	passive.learn(c, p)
	passive.retries, passive.tos, passive.ackTimeout = c.retries, c.tos, c.ackTimeout
	c.offspring = passive
	id.file.post(listener, id, cmConnectRequest, 0, p)
}

// turnAway is the passive host's rejection of a request for which it has no listener.
func (c *connection) turnAway(reason int32) {
	c.to.fabric.Carry(card.Crossing{Cargo: card.Reject, From: c.to.card, To: c.id.host.card}, func() {
		if c.state == requestSent && c.id.host.up() {
			c.gotReject(reason, nil)
		}
	})
}

// notify takes word that data has come, as if it were the handshake's last message.
func (id *cmID) notify(r *abi.CMNotify, _ []byte) error {
	switch {
	case id.conn == nil, r.Event != uint32(card.EventEstablished):
		return syscall.EINVAL
	case id.conn.state == established:
		return syscall.EISCONN
	case id.conn.state != replySent:
		return syscall.EINVAL
	}
	id.conn.gotNotice()
	return nil
}

// accept answers a request or, without parameters, a reply. If it cannot, it rejects.
func (id *cmID) accept(r *abi.CMAccept, _ []byte) error {
	c, p := id.conn, &r.ConnParam
	switch {
	case id.state != idConnecting:
	case id.qpType == ib.UD:
		return id.answerLookup(r)
	case p.Valid == 0 && c.state == replyReceived:
		c.enter(established)
		c.send(card.ConnectReady, (*connection).gotReady)
		return nil
	case p.Valid != 0 && c.state == requestReceived && p.PrivateDataLen <= replyData:
		id.uid, c.ece = r.UID, r.ECE
		seen := c.offer(p, replyData)
		c.enter(replySent)
		deliver := func(peer *connection) { peer.gotReply(c, seen) }
		c.insist(func() { c.send(card.ConnectReply, deliver) })
		return nil
	default:
		c.refuse(rejectByConsumer, nil)
	}
	return syscall.EINVAL
}

func (id *cmID) reject(r *abi.CMReject, _ []byte) error {
	reason := int32(r.Reason)
	if reason == 0 {
		reason = rejectByConsumer
	}
	if id.conn == nil || reason != rejectByConsumer && reason != rejectOption || r.PrivateDataLen > id.rejectRoom() ||
		!id.conn.refuse(reason, r.PrivateData[:r.PrivateDataLen]) {
		return syscall.EINVAL
	}
	return nil
}

// disconnect asks to disconnect, or answers the peer. In any other state of a
// connection it does nothing, and succeeds.
func (id *cmID) disconnect(*abi.CMDisconnect, []byte) error {
	if id.conn == nil {
		return syscall.EINVAL
	}
	id.conn.hangUp()
	return nil
}

func (id *cmID) initQPAttr(r *abi.CMInitQPAttr, response []byte) error {
	const initial = ib.State | ib.Access | ib.PKeyIndex | ib.Port
	a, c := abi.QPAttr{QPState: r.QPState}, id.conn
	switch {
	case r.QPState > ib.Error, !id.onDevice:
		return syscall.EINVAL
	case id.qpType == ib.UD: // whichever state was asked for
		a.QPAttrMask, a.PortNum, a.Qkey = initial&^ib.Access|ib.QKey, 1, cmQKey
	case c == nil: // likewise
		a.QPAttrMask, a.PortNum = initial, 1
	case c.state < requestSent, c.state > established, c.state == requestSent && r.QPState != ib.Init:
		return syscall.EINVAL
	case r.QPState == ib.Init:
		a.QPAttrMask, a.PortNum, a.QPAccessFlags = initial, 1, abi.IB_UVERBS_ACCESS_REMOTE_WRITE
		if c.peerReadDepth > 0 {
			a.QPAccessFlags |= abi.IB_UVERBS_ACCESS_REMOTE_READ | abi.IB_UVERBS_ACCESS_REMOTE_ATOMIC
		}
	case r.QPState == ib.RTR:
		a.QPAttrMask = ib.State | ib.Path | ib.MTU | ib.DestQPN | ib.RecvPSN | ib.PeerReadDepth | ib.RNRTimer
		a.AHAttr, a.PathMTU = c.path(), uint32(ib.MTUCode(card.MaxMTU))
		a.DestQPNum, a.RQPSN, a.MaxDestRdAtomic = c.peerQPN, c.psn, c.peerReadDepth
	case r.QPState == ib.RTS:
		a.QPAttrMask = ib.State | ib.SendPSN | ib.Retries | ib.RNRRetries | ib.ReadDepth | ib.AckTimeout
		a.SQPSN, a.MaxRdAtomic = c.peer.psn, c.readDepth
		a.RetryCnt, a.RNRRetry, a.Timeout = c.retries, c.rnrRetries, c.ackTimeout
		if id.ackTimeout != nil {
			a.Timeout = *id.ackTimeout
		}
	default:
		return syscall.EINVAL
	}
	if id.qpType == ib.UC {
		a.QPAttrMask &^= ib.PeerReadDepth | ib.RNRTimer | ib.Retries | ib.RNRRetries | ib.ReadDepth | ib.AckTimeout
	}
	copy(response, abi.Bytes(&a))
	return nil
}

// path is the way to the peer: by LID on InfiniBand, and otherwise by RoCE v2.
func (c *connection) path() abi.AHAttr {
	if c.id.host.fabric.InfiniBand {
		return abi.AHAttr{DLID: c.to.lid, PortNum: 1}
	}
	return c.id.ipPath(c.id.dst.Addr(), c.tos)
}

// ipPath is the way to an address by RoCE v2.
func (id *cmID) ipPath(to netip.Addr, tos uint8) abi.AHAttr {
	index := slices.Index(id.host.gids, gid{netip.AddrFrom16(id.src.Addr().As16()), abi.IB_UVERBS_GID_TYPE_ROCE_V2})
	return abi.AHAttr{
		GRH:      abi.GlobalRoute{DGID: to.As16(), SGIDIndex: uint8(index), HopLimit: 64, TrafficClass: tos},
		IsGlobal: 1, PortNum: 1,
	}
}
