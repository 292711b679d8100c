package conformance

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// pollAside waits on a CQ from another goroutine. The function that it returns stops that,
// and gives what was taken. It takes nothing more itself.
func pollAside(t *testing.T, cq *uverbs.CQ) (stop func() []uverbs.WC) {
	ctx, cancel := context.WithCancel(t.Context())
	var taken []uverbs.WC
	var poller sync.WaitGroup
	poller.Go(func() {
		wcs := make([]uverbs.WC, 3)
		for ctx.Err() == nil {
			n, err := cq.Wait(ctx, wcs)
			if err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
			taken = append(taken, wcs[:n]...)
		}
	})
	stop = func() []uverbs.WC {
		cancel()
		poller.Wait()
		return taken
	}
	t.Cleanup(func() { stop() })
	return stop
}

func sortedIDs(wcs []uverbs.WC) (ids []uint64) {
	for _, wc := range wcs {
		ids = append(ids, wc.ID)
	}
	slices.Sort(ids)
	return ids
}

// idsUpTo returns the IDs from 1 to last.
func idsUpTo(last uint64) (ids []uint64) {
	for id := range last {
		ids = append(ids, id+1)
	}
	return ids
}

func TestRetireAFullQueue(t *testing.T) {
	a, b := rig.Pair(t, rig.Reliable(uverbs.QPOptions{SendDepth: 8}))
	depth := uint64(a.QP.Caps().SendDepth)
	// b has no receive, so these wait, or on iWARP fail. Only the first is signaled, or submitted.
	rig.OK(t, a.Send(1, uverbs.Buf{}, uverbs.Signaled), a.SQ.Submit())
	for id := uint64(2); id <= depth; id++ {
		rig.OK(t, a.Send(id, uverbs.Buf{}, 0))
	}
	rig.OK(t, a.RQ.Post(depth+1))

	rig.Is(t, a.QP.Retire(cancelled()), context.Canceled)
	rig.Is(t, a.Send(0, a.MR.Slice(0, 8), uverbs.Signaled), uverbs.ErrQPState, "retired")
	rig.Is(t, a.RQ.Recv(0, a.MR.Slice(0, 8)), uverbs.ErrQPState, "retired")
	stop := pollAside(t, a.CQ)
	rig.OK(t, a.QP.Retire(patient(t)), a.QP.Retire(cancelled()))
	if got := sortedIDs(stop()); !slices.Equal(got, idsUpTo(depth+1)) {
		t.Errorf("posted 1 to %d, and got %v", depth+1, got)
	}
	a.Empty()

	if a.Context.Device().IWARP {
		return
	}
	rig.OK(t, a.QP.Reset(), b.QP.Reset(), a.QP.Retire(cancelled()))
	rig.Connect(t, a, b, uverbs.ConnectOptions{})
	a.Works(b)
}

func TestRetireWhileOthersPost(t *testing.T) {
	// The rounds share two contexts, since a card with a small BAR has no room for hundreds.
	near, far := rig.Open(t), rig.Open(t)
	// On iWARP a send succeeds with no receive.
	opts := rig.Reliable(uverbs.QPOptions{SignalAll: rig.IWARP()})
	for range rig.Count(5, 200) {
		a, b := rig.NewEnd(t, near, opts), rig.NewEnd(t, far, opts)
		rig.Connect(t, a, b, uverbs.ConnectOptions{})
		var posted uint64
		var poster sync.WaitGroup
		rig.OK(t, a.Send(1, uverbs.Buf{}, 0))
		poster.Go(func() {
			for posted = 1; ; runtime.Gosched() {
				var err error
				if posted%2 == 0 {
					err = errors.Join(a.Send(posted+1, a.MR.Slice(0, 8), 0), a.SQ.Submit())
				} else {
					err = a.RQ.Recv(posted+1, a.MR.Slice(8, 8))
				}
				if err == nil {
					posted++
				} else if errors.Is(err, uverbs.ErrQPState) {
					return
				}
			}
		})
		stop := pollAside(t, a.CQ)
		runtime.Gosched()
		rig.OK(t, a.QP.Retire(patient(t)))
		poster.Wait()
		rig.OK(t, a.QP.Close())
		if got := sortedIDs(stop()); !slices.Equal(got, idsUpTo(posted)) {
			t.Fatalf("posted 1 to %d, and got %v", posted, got)
		}
	}
}

// Neither a good completion nor, on rxe, a flushed send wakes such a CQ.
func TestRetireWakesASolicitedOnlyWait(t *testing.T) {
	c := rig.Open(t)
	cq := rig.NewCQ(t, c, uverbs.CQOptions{SolicitedOnly: true})
	a, b := rig.NewEnd(t, c, rig.Reliable(uverbs.QPOptions{SendCQ: cq})), rig.NewEnd(t, rig.Open(t), reliable)
	rig.Connect(t, a, b, uverbs.ConnectOptions{})
	stop := pollAside(t, cq)
	time.Sleep(50 * time.Millisecond) // for it to fall asleep
	rig.OK(t, a.RQ.Post(1))
	b.Do(b.Send(0, uverbs.Buf{}, uverbs.Signaled))
	b.Arrive()
	rig.OK(t, a.QP.Retire(patient(t)), a.QP.Close())
	if got := stop(); len(got) != 1 || got[0].Err() != nil {
		t.Errorf("got %v", got)
	}
}

func TestRetireEndsWithItsQP(t *testing.T) {
	for want, end := range map[error]func(*uverbs.QP) error{
		uverbs.ErrClosed: (*uverbs.QP).Close, uverbs.ErrQPState: (*uverbs.QP).Reset,
	} {
		if errors.Is(want, uverbs.ErrQPState) && rig.IWARP() {
			continue
		}
		a, _ := rig.Pair(t, reliable)
		rig.OK(t, a.RQ.Post(1))
		begun := failureOf(t, a.QP)
		result := make(chan error)
		go func() { result <- a.QP.Retire(patient(t)) }() // nobody polls
		rig.Is(t, begun(), uverbs.Flushed, "moved")
		rig.OK(t, end(a.QP))
		rig.Is(t, <-result, want)
	}
}
