package uverbs

import (
	"context"
	"errors"
	"time"

	"github.com/pureverbs/pureverbs/internal/driver"
)

// Drain moves the QP to Error, and polls its CQs until every request that was posted
// has completed or been [Flushed]. All its Bufs are then the caller's again, and it can
// be closed or reset with nothing lost. To let sends finish instead, wait for the
// completion of a Signaled one first.
//
// Each completion goes to handle, which may be nil. That includes those of other QPs
// on the same CQs. Until Drain returns, nobody else may poll those CQs, or post to this
// QP. It returns ctx.Err() if ctx ends first.
func (qp *QP) Drain(ctx context.Context, handle func(WC)) error {
	idle := false
	err := qp.do("drain QP", func() error {
		if idle = qp.state == StateReset; idle {
			return nil
		}
		return qp.modify(&QPAttr{State: StateError}, AttrState)
	})
	if err != nil || idle {
		return err
	}
	if handle == nil {
		handle = func(WC) {}
	}
	send, recv := qp.driver.Queues()
	if err := qp.drainSends(ctx, send, handle); err != nil {
		return err
	}
	var wc [1]WC
	for !recv.Idle() {
		if _, err := qp.opts.RecvCQ.Wait(ctx, wc[:]); err != nil {
			return err
		}
		handle(wc[0])
	}
	if qp.opts.SRQ != nil {
		return qp.drainShared(ctx, handle)
	}
	return nil
}

// drainSends ends with a marker, since unsignaled requests that have succeeded give no
// completion to wait for.
func (qp *QP) drainSends(ctx context.Context, send *driver.Queue, handle func(WC)) error {
	var wc [1]WC
	if err := qp.sq.Submit(); err != nil {
		return err
	}
	for marked := false; !send.Idle(); {
		if !marked {
			err := qp.driver.Mark()
			if marked = err == nil; !marked && !errors.Is(err, ErrQueueFull) {
				return err
			}
		}
		if _, err := qp.opts.SendCQ.Wait(ctx, wc[:]); err != nil {
			return err
		}
		if !marked || !send.Idle() {
			handle(wc[0])
		}
	}
	return nil
}

// drainShared takes the receives that the QP had claimed from its SRQ. A card says when
// the last has completed. rxe is done with them once the QP has changed its state.
func (qp *QP) drainShared(ctx context.Context, handle func(WC)) error {
	var wc [1]WC
	for {
		last := qp.sq.rxe != nil || qp.lastReceive.Load()
		switch n, err := qp.opts.RecvCQ.Poll(wc[:]); {
		case err != nil:
			return err
		case n > 0:
			handle(wc[0])
		case last:
			return nil
		default:
			time.Sleep(100 * time.Microsecond)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
