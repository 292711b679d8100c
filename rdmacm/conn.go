package rdmacm

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/uverbs"
)

// A Conn is a connected QP. When the connection ends, the QP moves to Error, so
// that every request that is still posted completes as uverbs.Flushed. The
// receives of an SRQ stay where they are.
//
// With UD it is a QP in RTS, which takes datagrams from anyone, and [Conn.Dest].
type Conn struct {
	pump     *pump
	id       *ID
	steps    chan Event // the good events of the handshake
	life     context.Context
	end      context.CancelCauseFunc
	peerData []byte
	// confirmed is set once an event shows that the peer has completed the handshake.
	confirmed atomic.Bool
	// notified is set once the kernel has taken our word for that.
	notified atomic.Bool
	// hadEvent is closed by noteEvent, at the first event. For an accepted Conn, any event ends the handshake.
	hadEvent  chan struct{}
	noteEvent func()
	// inKernel is set once an iWARP handshake has begun. Nothing can end that before the kernel does.
	inKernel bool

	qp             *uverbs.QP
	pd             *uverbs.PD
	sendCQ, recvCQ *uverbs.CQ
	dest           uverbs.Dest
	ownsRecvCQ     bool
	ownsPD         bool
	owned          []func() error // what Close closes after the ID
	shared         *sharedContext // nil unless pd is in one
	discard        func(*Conn)    // Options.Discard, once Prepare has succeeded
	state          any            // from Options.Choose
	release        func()         // likewise
	ownQP          *uverbs.QP     // likewise
	closing        sync.Once
}

// newConn takes over one use of p.
func newConn(p *pump) *Conn {
	c := &Conn{pump: p, steps: make(chan Event, 1), hadEvent: make(chan struct{})}
	c.noteEvent = sync.OnceFunc(func() { close(c.hadEvent) })
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) handle(e Event) {
	c.noteEvent()
	if e.Type == EventEstablished || e.Type == EventDisconnected {
		c.confirmed.Store(true)
	}
	switch {
	case e.Type == EventRejected && (c.confirmed.Load() || e.ID.request != nil):
		// A peer that closes before its own handshake is over rejects, and does not disconnect.
		c.end(cause.Newf(errors.Join(ErrDisconnected, e.Err), "disconnected: %v", e.Err))
	case e.Type == EventMulticastError: // which leaves the QP as it is, for other groups
		_ = e.ID.do("", e.ID.flush) // the QP may be closed already
		c.end(e.Err)
	case e.Err != nil:
		c.end(e.Err)
	case e.Type == EventAddrResolved, e.Type == EventRouteResolved, e.Type == EventEstablished,
		e.Type == EventMulticastJoin:
		select {
		case c.steps <- e:
		default: // each step is awaited before the next starts
		}
	}
}

// await waits for the end of a step, if it has started.
func (c *Conn) await(ctx context.Context, started error) (Event, error) {
	if started != nil {
		return Event{}, started
	}
	select {
	case e := <-c.steps:
		return e, nil
	case <-ctx.Done():
		return Event{}, ctx.Err()
	case <-c.life.Done():
	}
	select {
	case e := <-c.steps: // the peer connected and left, and may have sent something
		return e, nil
	default:
		return Event{}, c.Err()
	}
}

// prepare returns the terms to connect or accept with, or the data to reject with.
func (c *Conn) prepare(o *Options) (p Params, err error) {
	o, err = c.choose(o)
	if err != nil {
		return p, err
	}
	err = c.build(o)
	if err != nil {
		return p, err
	}
	var data []byte
	if o.Prepare != nil {
		data, err = o.Prepare(c)
		if err != nil {
			return Params{PrivateData: data}, err
		}
	}
	c.discard = o.Discard
	p = o.Params
	if data != nil {
		p.PrivateData = data
	}
	return p, nil
}

// QP returns the connection's QP, which the Conn closes unless it is a Request.OwnQP.
func (c *Conn) QP() *uverbs.QP { return c.qp }

// PD returns the QP's PD, in which to register memory. Unless Options.PD or Request.OwnQP
// was set, it is this Conn's alone: to show many peers the same bytes, register them in each.
func (c *Conn) PD() *uverbs.PD { return c.pd }

// SendCQ returns the CQ of the QP's send queue.
func (c *Conn) SendCQ() *uverbs.CQ { return c.sendCQ }

// RecvCQ returns the CQ of the QP's receive queue.
func (c *Conn) RecvCQ() *uverbs.CQ { return c.recvCQ }

// Dest returns where to send on a UD QP: the group of [Join], or the peer of [Dial].
// It lasts until Close. Any other Conn has the zero Dest; to answer a datagram, see
// uverbs.QP.PathFrom.
func (c *Conn) Dest() uverbs.Dest { return c.dest }

// PeerData returns the peer's private data, padded with zeros. In Dial's Prepare
// there is none yet.
func (c *Conn) PeerData() []byte { return c.peerData }

// LocalAddr returns our address.
func (c *Conn) LocalAddr() netip.AddrPort { return c.id.LocalAddr() }

// RemoteAddr returns the peer's address, or the group's with port 0.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.id.RemoteAddr() }
