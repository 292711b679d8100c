package rdmacm

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/uverbs"
)

const (
	maxWaiting = 1024 // requests that wait for a place in the backlog
	// handshakeTimeout frees the place of a client that stalls.
	handshakeTimeout = 30 * time.Second
)

// A Listener accepts connections. It shakes hands with each client on a goroutine
// of its own, so one that stalls holds up no other.
type Listener struct {
	opts Options
	pump *pump
	id   *ID
	life context.Context
	end  context.CancelCauseFunc

	backlog chan struct{} // a token for each request that has resources
	ready   chan accepted

	mu       sync.Mutex // orders a new request against Close
	requests int
	serving  sync.WaitGroup
	closing  sync.Once
}

type accepted struct {
	conn *Conn
	err  error
}

// Listen listens at address, which is host:port. No host means every address of
// every device, and port 0 any that is free. The caller must close the Listener.
//
// With a UD QP in opts, each peer that looks it up gets a Conn with a QP of its own.
// Nothing tells when that peer has gone.
func Listen(address string, opts Options) (l *Listener, err error) {
	name, port, err := splitAddress(address)
	if err == nil {
		err = opts.check(true)
	}
	try := func(addr netip.Addr) error {
		l, err = listen(netip.AddrPortFrom(addr, port), opts)
		return err
	}
	switch {
	case err != nil:
	case name != "":
		err = tryEach(context.Background(), opts.Host, name, try)
	case try(netip.IPv6Unspecified()) != nil && !errors.Is(err, ErrPortInUse): // the kernel may lack IPv6
		err = try(netip.IPv4Unspecified())
	}
	return l, failAt("listen on", address, err)
}

func listen(addr netip.AddrPort, opts Options) (*Listener, error) {
	p, err := startPump(opts.Host)
	if err != nil {
		return nil, err
	}
	l := &Listener{opts: opts, pump: p, backlog: make(chan struct{}, cmp.Or(opts.Backlog, 128)), ready: make(chan accepted)}
	l.life, l.end = context.WithCancelCause(context.Background())
	if l.id, err = p.newID(opts.QP.Type, l.handle); err == nil {
		err = l.id.Bind(addr)
	}
	if err == nil && opts.TrafficClass != 0 {
		err = l.id.SetTrafficClass(opts.TrafficClass)
	}
	if err == nil {
		err = l.id.Listen(0)
	}
	if err != nil {
		l.end(err)
		return nil, join(err, p.release())
	}
	return l, nil
}

func (l *Listener) handle(e Event) {
	if e.Err != nil {
		l.end(e.Err)
	}
	if e.Type != EventConnectRequest {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil || l.requests >= cap(l.backlog)+maxWaiting {
		_ = e.ID.Close() // which rejects the peer
		return
	}
	l.requests++
	l.pump.users.Add(1)
	c := newConn(l.pump)
	c.id, c.peerData = e.ID, e.Params.PrivateData
	e.ID.mu.Lock()
	e.ID.handler = c.handle
	e.ID.mu.Unlock()
	l.serving.Go(func() {
		if !l.serve(c) {
			_ = c.Close() // nobody to tell
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.requests--
	})
}

// serve reports whether c was handed to Accept.
func (l *Listener) serve(c *Conn) bool {
	select {
	case l.backlog <- struct{}{}:
		defer func() { <-l.backlog }()
	case <-l.life.Done():
		return false
	}
	result := accepted{conn: c}
	switch ours, err := l.shakeHands(c); {
	case ours:
		result = accepted{err: join(err, c.Close())}
	case err != nil:
		return false
	}
	select {
	case l.ready <- result:
		return true
	case <-l.life.Done():
		return false
	}
}

// shakeHands also reports whether a failure is one that our own program must hear
// of, as opposed to a client that left or that Prepare refused.
func (l *Listener) shakeHands(c *Conn) (ours bool, err error) {
	params, err := c.prepare(&l.opts)
	if err != nil {
		if rejection := new(*RejectError); errors.As(err, rejection) {
			params.PrivateData = (*rejection).PrivateData
		}
		if refused := c.id.Reject(params.PrivateData); errors.Is(refused, ErrDataTooLong) {
			return true, refused
		}
		return c.qp == nil && !errors.Is(err, errPeerLeft), err
	}
	ctx, cancel := context.WithTimeout(l.life, handshakeTimeout)
	defer cancel()
	if err = c.id.Accept(params); c.id.qpType != uverbs.UD { // a lookup is not confirmed
		_, err = c.await(ctx, err)
	}
	return errors.Is(err, ErrDataTooLong) || errors.Is(err, uverbs.ErrLimit), err
}

// Accept returns the next connection, which the caller must close. It returns
// ctx.Err() if ctx ends first.
//
// A client that gives up, or that Prepare refuses, never shows here. If one had to
// be rejected through a fault on our side, such as a lack of memory or bad Options,
// Accept returns that error, and can be called again. Only uverbs.ErrClosed lasts,
// and uverbs.ErrRemoved once the device of the Listener's address is being removed
// or the connection manager is gone. Prepare's own errors are Prepare's to log.
func (l *Listener) Accept(ctx context.Context) (*Conn, error) {
	if l.life.Err() == nil {
		select {
		case a := <-l.ready:
			return a.conn, failAt("accept on", l.Addr().String(), a.err)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.life.Done():
		}
	}
	return nil, failAt("accept on", l.Addr().String(), context.Cause(l.life))
}

// Addr returns the address that l listens at, with its port.
func (l *Listener) Addr() netip.AddrPort { return l.id.LocalAddr() }

// Close stops listening, wakes Accept, and closes the connections that it has not
// returned. It waits for any Prepare that is running. It may repeat.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		l.mu.Lock()
		l.end(cause.New(uverbs.ErrClosed, "the listener is closed"))
		l.mu.Unlock()
		err = l.id.Close()
		l.serving.Wait()
		err = errors.Join(err, l.pump.release())
	})
	return err
}
