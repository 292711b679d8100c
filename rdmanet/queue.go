package rdmanet

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/pureverbs/pureverbs/uverbs"
)

// Spinning is counted in polls and not in time, so that it keeps its proportion
// to the cost of sleeping on a machine of any speed.
const (
	spinPolls  = 1 << 14
	yieldPolls = 1 << 8 // between yields, when there is only one CPU
	maxMisses  = 6      // so at least one wait in 64 tries a spin
)

// spinners counts the goroutines of the process that are spinning. They may have
// half of its CPUs.
var spinners atomic.Int32

// A queue is a CQ that goroutines take turns to drive. One that needs a
// completion makes the queue busy, and waits on it without the connection's lock.
// It then applies what came, on behalf of any others that wait.
type queue struct {
	cq    *uverbs.CQ
	procs int
	busy  bool

	// ctx is replaced only once it has been cancelled, as a new one costs
	// allocations both here and in CQ.Wait.
	ctx    context.Context
	cancel context.CancelFunc

	// The rest belongs to whoever drives the queue.
	misses int // spins in a row that found nothing
	skips  int // waits to go before the next spin
	wcs    [32]uverbs.WC
}

// poll applies the completions that q has now, unless another goroutine is about to.
func (c *Conn) poll(q *queue) {
	if q.busy || c.closed {
		return
	}
	if n, err := q.cq.Poll(q.wcs[:]); n > 0 || err != nil {
		c.apply(q, n, err)
	}
}

// await releases c.mu until q has made progress, or for no reason. The caller
// must then look again at what it waits for.
func (c *Conn) await(q *queue) {
	if q.busy {
		c.changed.Wait()
		return
	}
	if q.ctx == nil || q.ctx.Err() != nil {
		q.ctx, q.cancel = context.WithCancel(context.Background())
	}
	q.busy = true
	c.mu.Unlock()
	n, err := q.spin()
	if n == 0 && err == nil {
		if n, err = q.cq.Wait(q.ctx, q.wcs[:]); err != nil && q.ctx.Err() != nil {
			err = nil
		}
	}
	c.mu.Lock()
	q.busy = false
	c.apply(q, n, err)
	c.changed.Broadcast()
}

// interrupt makes every await return.
func (c *Conn) interrupt() {
	for _, q := range [...]*queue{&c.sends, &c.recvs} {
		if q.busy {
			q.cancel()
		}
	}
	c.changed.Broadcast()
}

func (c *Conn) apply(q *queue, n int, err error) {
	switch {
	case err != nil:
		c.abort(err)
	case q == &c.sends:
		c.sent(q.wcs[:n])
	default:
		c.received(q.wcs[:n])
	}
	c.grant()
}

// spin polls for a while. Each spin in a row that finds nothing doubles the
// number of waits that go without, so a slow peer costs little.
func (q *queue) spin() (int, error) {
	if q.skips > 0 {
		q.skips--
		return 0, nil
	}
	defer spinners.Add(-1)
	if int(spinners.Add(1)) > max(1, q.procs/2) {
		return 0, nil
	}
	for i := range spinPolls {
		if n, err := q.cq.Poll(q.wcs[:]); n > 0 || err != nil {
			q.misses = 0
			return n, err
		}
		if q.procs == 1 && i%yieldPolls == 0 {
			runtime.Gosched()
		}
	}
	q.skips = 1<<q.misses - 1
	q.misses = min(q.misses+1, maxMisses)
	return 0, nil
}
