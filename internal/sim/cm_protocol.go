package sim

import (
	"cmp"
	"syscall"
	"time"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
	"github.com/pureverbs/pureverbs/internal/sim/card"
)

// A connState is a state of InfiniBand's connection protocol.
type connState uint8

const (
	connIdle connState = iota
	requestSent
	requestReceived
	replySent
	replyReceived
	established
	hangUpSent
	hangUpReceived
	timeWait
)

// Linux's timers: 4.096 µs times a power of two.
const (
	cmTick       = 4096 * time.Nanosecond
	resendAfter  = cmTick << 20
	resends      = 15
	patienceTime = cmTick << 24
)

// timedOut is the status of an event that silence has caused.
const timedOut = -int32(syscall.ETIMEDOUT)

// A connection is one end of the protocol. A message is a call on the other end, made
// at once unless a test disturbs it; each end sets its own state before it sends.
type connection struct {
	id        *cmID
	to        *Host
	peer      *connection // once its request or reply has come
	offspring *connection // the latest end that our request has made
	state     connState

	message func() // to be sent until it is answered
	left    int    // resends
	patient bool   // its time has been extended
	stale   func() // the reply, until the worker of gotNotice has stopped it

	psn, peerQPN             uint32 // psn is the first that we expect
	readDepth, peerReadDepth uint8
	retries, rnrRetries      uint8
	tos, ackTimeout          uint8
	ece                      abi.CMECE // in our request or reply
}

// enter moves to a state, and stops sending the last one's message.
func (c *connection) enter(state connState) {
	stale := c.stale
	c.state, c.message, c.stale = state, nil, nil
	c.id.stopTimer()
	if stale != nil { // Linux would send it until the resends run out
		stale()
	}
	if state == timeWait {
		c.id.after(cmTick<<c.ackTimeout, func() {
			c.state = connIdle
			if c.id.state == idDisconnected {
				c.id.raise(cmTimeWaitExit, 0, nil)
			}
		})
	}
}

// carry takes a message to the other host, if the link allows.
func (c *connection) carry(cargo card.Cargo, arrive func()) {
	from, to := c.id.host, c.to
	if !from.reaches(to) {
		return
	}
	from.fabric.Carry(card.Crossing{Cargo: cargo, From: from.card, To: to.card}, func() {
		if to.up() {
			arrive()
		}
	})
}

// send gives the peer a message once. Copies of a request can make several ends, and
// the one that asked hears only the first of them to reply.
func (c *connection) send(cargo card.Cargo, message func(peer *connection)) {
	peer := c.peer
	c.carry(cargo, func() {
		to := cmp.Or(peer, c.offspring)
		if to != nil && (to.peer == nil || to.peer == c) {
			message(to)
		}
	})
}

// insist sends a message until the state changes or the resends run out.
func (c *connection) insist(message func()) {
	c.message, c.left = message, resends+1
	c.resend()
}

func (c *connection) resend() {
	switch {
	case c.left > 0:
		c.left--
		c.id.after(resendAfter, c.resend)
		c.message()
	case c.state == hangUpSent:
		c.enter(timeWait)
		c.disconnected(timedOut)
	default:
		c.enter(connIdle)
		c.id.raise(cmUnreachable, timedOut, nil)
	}
}

// bePatient takes word that the peer has our message, and that its program has
// yet to answer. That gains it time once.
func (c *connection) bePatient() {
	if !c.patient && (c.state == requestSent || c.state == replySent) {
		c.patient = true
		c.id.after(patienceTime, c.resend)
	}
}

func (c *connection) gotReply(from *connection, p *abi.CMConnParam) {
	switch c.state {
	case requestSent:
		c.learn(from, p)
		c.enter(replyReceived)
		c.id.raise(cmConnectResponse, 0, p)
	case replyReceived:
		c.send(card.ConnectWait, (*connection).bePatient)
	case established:
		c.send(card.ConnectReady, (*connection).gotReady)
	}
}

func (c *connection) gotReady() {
	if c.state == replySent {
		c.enter(established)
		c.id.raise(cmEstablished, 0, nil)
	}
}

// gotNotice is gotReady on the program's word. The state changes at once, but it is a worker that stops
// the reply and raises the event, and only if the connection has not ended by then.
func (c *connection) gotNotice() {
	const workerDelay = 100 * time.Microsecond
	reply := c.message
	c.enter(established)
	c.stale = reply
	c.id.after(workerDelay, func() {
		c.stale = nil
		c.id.raise(cmEstablished, 0, nil)
	})
}

// refuse rejects the peer, and reports whether the state allows that.
func (c *connection) refuse(reason int32, data []byte) bool {
	if c.state < requestSent || c.state > replyReceived {
		return false
	}
	c.enter(connIdle)
	c.send(card.Reject, func(peer *connection) { peer.gotReject(reason, data) })
	return true
}

func (c *connection) gotReject(reason int32, data []byte) {
	switch {
	case c.id.qpType == ib.UD:
		c.gotRefusedLookup(reason, data)
	case c.state >= requestSent && c.state <= hangUpSent:
		c.enter(connIdle)
		c.id.raise(cmRejected, reason, padded(data, rejectData))
	}
}

// hangUp sends a disconnect request, or the reply to one.
func (c *connection) hangUp() {
	switch c.state {
	case established:
		c.enter(hangUpSent)
		c.insist(func() { c.send(card.DisconnectRequest, (*connection).gotHangUp) })
	case hangUpReceived:
		c.enter(timeWait)
		c.send(card.DisconnectReply, (*connection).gotHangUpReply)
	default:
	}
}

// gotHangUp tells the program, which must reply by disconnecting or by destroying
// its ID. The kernel replies only for a connection that is over.
func (c *connection) gotHangUp() {
	switch c.state {
	case replySent, established, hangUpSent:
		c.enter(hangUpReceived)
		c.disconnected(0)
	case timeWait, connIdle:
		c.send(card.DisconnectReply, (*connection).gotHangUpReply)
	default:
	}
}

func (c *connection) gotHangUpReply() {
	if c.state == hangUpSent || c.state == hangUpReceived {
		c.enter(timeWait)
		c.disconnected(0)
	}
}

func (c *connection) disconnected(status int32) {
	if c.id.state == idConnecting {
		c.id.state = idDisconnected
		c.id.raise(cmDisconnected, status, nil)
	}
}

// abandon says a last word for an ID that is being destroyed. It is not sent again.
func (c *connection) abandon() {
	reason := int32(rejectByConsumer)
	if c.state == requestSent {
		reason = rejectTimeout
	}
	if !c.refuse(reason, nil) {
		c.hangUp()
	}
	c.enter(connIdle)
}
