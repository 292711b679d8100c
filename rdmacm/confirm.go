package rdmacm

import (
	"context"
	"errors"
	"time"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/uverbs"
)

const (
	// handshakeTimeout frees the place of a client that stalls.
	handshakeTimeout = 30 * time.Second

	// While a confirmation is late, the pause between looks at the QP doubles from the first to the second.
	firstLook = 5 * time.Millisecond
	lastLook  = 250 * time.Millisecond

	// notifyPatience is the longest wait for the kernel to act on notify.
	notifyPatience = 2 * time.Second
)

// confirm waits to learn that the client has taken our acceptance, and returns nil if it has.
//
// The client says so in one packet, which nothing acknowledges, and is then free to send and
// to leave. So two other signs count too: a disconnect, which only a connected peer can ask
// for, and any packet that has reached the QP.
func (c *Conn) confirm(ctx context.Context) error {
	deadline := time.Now().Add(handshakeTimeout)
	for pause := firstLook; time.Now().Before(deadline); pause = min(2*pause, lastLook) {
		select {
		case <-c.steps:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return c.confirmEnded()
		case <-time.After(pause):
		}
		if c.id.hasHeard() {
			c.notify()
			return nil
		}
	}
	c.end(ErrNoAnswer)
	_ = c.id.do("", c.id.flush) // so that the device acknowledges nothing after our last look
	return c.confirmEnded()
}

// confirmEnded is confirm for a connection that is over already.
func (c *Conn) confirmEnded() error {
	if c.confirmed.Load() {
		return nil
	}
	if !c.id.hasHeard() {
		return c.Err()
	}
	c.notify() // without which the kernel would not disconnect
	c.awaitNotified()
	_ = c.id.Disconnect()
	return nil
}

// hasHeard reports whether the QP has taken a packet from its peer. The event for a first
// packet cannot tell: it is for a QP in RTR, and rxe has none.
func (id *ID) hasHeard() (heard bool) {
	_ = id.do("", func() error { // a QP that cannot be asked has nothing to give
		attr, err := id.qp.Query()
		heard = err == nil && attr.RecvPSN&psnMask != id.firstPSN
		return err
	})
	return heard
}

// notify tells the kernel that the connection is in use, so that it stops waiting for the
// confirmation.
func (c *Conn) notify() {
	_ = c.id.do("", func() error { // a closed ID has nothing to wait for
		c.notifyLocked()
		return nil
	})
}

func (c *Conn) notifyLocked() {
	request := abi.CMNotify{ID: c.id.handle, Event: uint32(uverbs.EventEstablished)}
	// The kernel refuses if the confirmation, or the connection's end, has come meanwhile.
	err := c.id.write(abi.RDMA_USER_CM_CMD_NOTIFY, abi.Bytes(&request), nil, "")
	if err == nil {
		c.notified.Store(true)
	}
}

// awaitNotified must come before we hang up, without the ID's lock. The kernel acts on notify in a
// worker, which does nothing if the connection has ended by then. The kernel would then repeat our
// acceptance for 70 s, and closing the ID would wait for that. The worker ends with an event.
func (c *Conn) awaitNotified() {
	if !c.notified.Load() {
		return
	}
	select {
	case <-c.hadEvent:
	case <-time.After(notifyPatience):
	}
}

// peerLeft reports whether the client of a request has given up, or its device has gone. The
// kernel sends no event for an ID that has not been accepted, so the only way is to ask.
func (id *ID) peerLeft() bool {
	err := id.do("", func() error {
		_, err := id.kernelAttr(uverbs.StateInit)
		return err
	})
	return errors.Is(err, errPeerLeft) || errors.Is(err, uverbs.ErrRemoved)
}
