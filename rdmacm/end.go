package rdmacm

import (
	"context"
	"errors"
	"time"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/uverbs"
)

// Done is closed when the connection has ended. A peer whose whole host vanishes
// ends it only with Options.KeepAlive, or once the completion of a request that has failed is
// polled. A posted receive does not find it out, so give the wait for an answer a deadline.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns nil until Done is closed, and then why. The error matches one of these:
//
//   - [ErrDisconnected], if either end has disconnected, or the peer has closed or died.
//   - The cause that uverbs.QP.AfterFailure gives, if the QP has failed: a uverbs.Status
//     such as RetryExceeded. The peer is then disconnected.
//   - [ErrNoAnswer], if a client sent data and never finished its handshake, or keep-alive has failed.
//   - uverbs.ErrClosed, after Close.
//   - uverbs.ErrRemoved, if the device is being removed or the connection manager is gone.
//   - What put it out of its group.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Disconnect ends the connection or membership, and leaves the CQs and MRs open.
// Requests that have not completed are lost. It may repeat.
func (c *Conn) Disconnect() error {
	if c.Err() != nil {
		return nil
	}
	defer c.end(ErrDisconnected)
	c.awaitNotified()
	return c.id.Disconnect()
}

// Shutdown disconnects, and returns when whoever polls the Conn's CQs has taken its QP's
// last completion, so that Close then loses no receive of an SRQ. It polls nothing itself:
// other goroutines must, and the CQs may be shared. With no such goroutine, call Disconnect
// and uverbs.QP.Drain instead.
//
// Requests that have not completed are flushed, and new ones are refused. Shutdown works on
// a Conn that has ended already, and may repeat. It returns ctx.Err() if ctx ends first, and
// otherwise the errors of uverbs.QP.Retire. The caller must still close the Conn.
func (c *Conn) Shutdown(ctx context.Context) error {
	disconnected := c.Disconnect()
	if err := c.qp.Retire(ctx); err != nil {
		return err
	}
	return disconnected
}

// Close ends the connection at once, and closes the QP and its own CQs. Completions that
// have not been polled are dropped: to see them, call [Conn.Shutdown] first. Unless
// Options.PD was set, it closes the PD too, with every MR in it, and the context
// unless another connection shares that. A Request.OwnQP stays open, with its PD and CQs. It may repeat.
func (c *Conn) Close() (err error) {
	c.closing.Do(func() {
		c.end(cause.New(uverbs.ErrClosed, "the connection is closed"))
		c.awaitNotified()
		if c.id != nil {
			err = c.id.Close()
		}
		if c.ownsPD && errors.Is(err, uverbs.ErrInUse) { // a window holds the QP, and both go with the PD
			err = nil
		}
		for _, closeOwned := range c.owned {
			err = errors.Join(err, closeOwned())
		}
		if c.shared != nil {
			err = errors.Join(err, c.shared.release())
		}
		err = errors.Join(err, c.pump.release())
		if c.release != nil {
			c.release()
		}
	})
	return err
}

// failed ends a connection whose QP is in Error, and tells the peer.
func (c *Conn) failed(why error) {
	removed := errors.Is(why, uverbs.ErrRemoved)
	_ = c.id.do("", func() error { // once the ID is closed, so is the Conn
		byClient := c.id.request != nil && c.id.receiving && !c.id.flushed && !removed
		if byClient { // a client that can break our QP has connected
			c.confirmed.Store(true)
			c.notifyLocked()
		}
		return nil
	})
	c.awaitNotified()
	_ = c.id.do("", func() error { // likewise
		if c.id.flushed { // whoever flushed the QP knows the true cause
			return nil
		}
		if removed {
			c.end(errRemoving)
			return nil
		}
		c.end(cause.Newf(why, "the connection's QP has failed: %v", why))
		return c.id.hangUp()
	})
}

// dropPatience is how long drop waits for a poller, which may have stopped for good.
const dropPatience = 2 * time.Second

// drop closes a Conn that the program will never be given. If its QP may have taken receives
// from an SRQ, the program gets the chance to learn which.
func (c *Conn) drop() error {
	discardDrains := c.discard != nil && c.ownsRecvCQ
	if c.qp != nil && c.id.mayHoldShared() && !discardDrains {
		ctx, cancel := context.WithTimeout(context.Background(), dropPatience)
		defer cancel()
		_ = c.Shutdown(ctx) // Close is all that is left to do, whatever this says
	}
	if c.discard != nil {
		_ = c.Disconnect() // which fails if the handshake never began
		c.discard(c)
	}
	return c.Close()
}

// mayHoldShared reports whether the QP has an SRQ, and has been able to receive.
func (id *ID) mayHoldShared() bool {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.hasSRQ && (id.receiving || id.qpType == uverbs.UD)
}
