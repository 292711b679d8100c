// Package sim models Linux's uverbs interface, the mlx5_ib driver and a ConnectX
// card, behind [kernel.Host]. It shares no WQE or CQE code with the provider.
//
// The kernel's half is file.go, call.go, methods.go and the *_verbs.go files. The
// card's half is doorbell.go, requester.go, responder.go, datagram.go, window.go and
// cq.go, whose two ends meet only through a packet. The connection manager is the
// cm*.go files, over the IP network of network.go.
//
// One lock, the fabric's, guards everything. The card touches memory only while
// it holds that lock, so a command that destroys an object has also ended all
// access to the object's memory.
package sim

import (
	"net/netip"
	"runtime"
	"sync"
	"time"
)

// A Fabric is a switch, and the goroutine that does the work of every card on it.
// It is safe for concurrent use.
type Fabric struct {
	infiniBand bool
	done       chan struct{}

	mu      sync.Mutex
	work    sync.Cond
	closed  bool
	asleep  bool
	wakeUps int
	hosts   []*Host // by LID, from 1
	byGID   map[netip.Addr]*Host
	byIP    map[netip.Addr]*Host
	lastID  uint32 // of QPs and CQs, so that one host's number means nothing on another

	first, last *qp // the QPs that have work, linked by next

	failed     map[*qp]struct{} // the QPs in Error
	sweepTimer *time.Timer
	sweepDelay time.Duration

	// The goroutine's scratch space.
	request request
	packet  packet
	receive receive
}

// NewFabric starts a RoCE or InfiniBand fabric, which the caller must close.
func NewFabric(infiniBand bool) *Fabric {
	f := &Fabric{
		infiniBand: infiniBand, done: make(chan struct{}),
		byGID: map[netip.Addr]*Host{}, byIP: map[netip.Addr]*Host{}, failed: map[*qp]struct{}{},
	}
	f.work.L = &f.mu
	go f.run()
	return f
}

// Close crashes every host, and waits for the goroutine to end.
func (f *Fabric) Close() {
	f.mu.Lock()
	f.closed = true
	for _, h := range f.hosts {
		h.crash()
	}
	if f.sweepTimer != nil {
		f.sweepTimer.Stop()
	}
	f.work.Signal()
	f.mu.Unlock()
	<-f.done
}

// run gives each QP that has work a turn, and sleeps when none has.
func (f *Fabric) run() {
	defer close(f.done)
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.closed {
		q := f.first
		if q == nil {
			f.asleep = true
			f.work.Wait()
			f.asleep = false
			f.wakeUps++
			continue
		}
		f.first, q.next, q.queued = q.next, nil, false
		q.turn()
		if q.queued { // let others at the lock and the CPU during a long transfer
			f.mu.Unlock()
			runtime.Gosched()
			f.mu.Lock()
		}
	}
}

// schedule gives q a turn soon.
func (f *Fabric) schedule(q *qp) {
	if q.queued {
		return
	}
	if f.first == nil {
		f.first = q
	} else {
		f.last.next = q
	}
	f.last, q.queued = q, true
	f.work.Signal()
}

// A receive has no doorbell, and one that is posted to a QP in Error must still
// be flushed. While there is such a QP, a timer looks at its record, ever less
// often.
const (
	minSweep = time.Millisecond
	maxSweep = 128 * time.Millisecond
)

func (f *Fabric) sweepAfter(d time.Duration) {
	f.sweepDelay = d
	f.setTimer(&f.sweepTimer, d, (*Fabric).sweep)
}

func (f *Fabric) sweep() {
	for q := range f.failed {
		if q.rq.pending() {
			f.schedule(q)
		}
	}
	if len(f.failed) > 0 {
		f.sweepAfter(min(2*f.sweepDelay, maxSweep))
	}
}

// setTimer calls fire under the lock after d. It makes *t on first use, and from
// then on keeps the first fire.
func (f *Fabric) setTimer(t **time.Timer, d time.Duration, fire func(*Fabric)) {
	if *t != nil {
		(*t).Reset(d)
		return
	}
	*t = time.AfterFunc(d, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.wakeUps++
		fire(f)
	})
}

// newNumber returns a number for a QP or CQ that is not in taken.
func newNumber[T any](f *Fabric, taken map[uint32]T) uint32 {
	const first = 0x100
	for {
		f.lastID = max((f.lastID+1)&mask24, first)
		if _, ok := taken[f.lastID]; !ok {
			return f.lastID
		}
	}
}
