//go:build lab

package kernel

import (
	"errors"
	"io"
	"net"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pureverbs/pureverbs/rdmacm"
	"github.com/pureverbs/pureverbs/rdmanet"
	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// background runs call on a goroutine, and returns a function that waits for its error.
func background(t *testing.T, what string, call func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(rig.Patience):
			t.Fatalf("%s has not returned", what)
			return nil
		}
	}
}

// harvest takes completions until there is an error.
func harvest(into *[]uverbs.WC, take func([]uverbs.WC) (int, error)) func() error {
	return func() error {
		for wcs := make([]uverbs.WC, 3); ; time.Sleep(time.Millisecond) {
			n, err := take(wcs)
			*into = append(*into, wcs[:n]...)
			if err != nil {
				return err
			}
		}
	}
}

// writeForEver keeps one write after another in flight, and counts those not completed.
func writeForEver(a, b *rig.End, outstanding *int) func() error {
	return func() error {
		for wcs := make([]uverbs.WC, 8); ; time.Sleep(time.Millisecond) {
			if a.SQ.Write(1, a.MR.Slice(0, 8), b.MR.Remote(), uverbs.Signaled) == nil {
				*outstanding++
				_ = a.SQ.Submit() // Poll has the same error, after the flush
			}
			n, err := a.CQ.Poll(wcs)
			*outstanding -= n
			if err != nil {
				return err
			}
		}
	}
}

func TestRemovalOfVerbs(t *testing.T) {
	t.Cleanup(leaksAcrossRemoval(t))
	v := newVictim(t)
	bystander, itsPeer := pairOn(t, v.bystander)
	stalled, _ := pairOn(t, v.name)
	sleeper, _ := pairOn(t, v.name)
	writer, target := pairOn(t, v.name)
	c := stalled.Context

	// The peer has no receive, so these wait. The last is never submitted.
	const sends = 5
	for id := range sends {
		rig.OK(t, stalled.SQ.Submit(), stalled.SQ.Send(uint64(id), stalled.MR.Slice(0, 8), 0))
	}
	rig.OK(t, sleeper.RQ.Recv(7, sleeper.MR.Slice(0, 8)))
	memory := rig.Fill(stalled.MR.Bytes(), 1)

	// The kernel will not destroy a QP to which a window is bound.
	window, err1 := target.PD.AllocMW(uverbs.MWType2)
	srq, err2 := target.PD.CreateSRQ(uverbs.SRQOptions{})
	rig.OK(t, err1, err2)
	bindable := target.Alloc(64, uverbs.LocalWrite|uverbs.WindowBind)
	target.Do(rig.Err(target.SQ.Bind(1, window, bindable.Slice(0, 64), uverbs.RemoteRead, uverbs.Signaled)))
	sharer := rig.NewEnd(t, target.Context, uverbs.QPOptions{SRQ: srq})
	rig.OK(t, srq.Recv(1, target.MR.Slice(8, 8)))

	causes := make(chan error, 1)
	stalled.QP.AfterFailure(func(cause error) { causes <- cause })
	retiring, _ := pairOn(t, v.name)
	rig.OK(t, retiring.RQ.Post(8))

	var polled, awaited, shared []uverbs.WC
	var last uverbs.Event
	var outstanding int
	callers := []func() error{
		background(t, "Poll", harvest(&polled, stalled.CQ.Poll)),
		background(t, "Wait", harvest(&awaited, func(wcs []uverbs.WC) (int, error) {
			return sleeper.CQ.Wait(t.Context(), wcs)
		})),
		background(t, "an idle Wait", func() error {
			return rig.Err(target.CQ.Wait(t.Context(), make([]uverbs.WC, 1)))
		}),
		background(t, "posting", writeForEver(writer, target, &outstanding)),
		background(t, "the SRQ's poller", harvest(&shared, func(wcs []uverbs.WC) (int, error) {
			return sharer.CQ.Wait(t.Context(), wcs)
		})),
		background(t, "Retire", func() error { return retiring.QP.Retire(t.Context()) }), // nobody polls yet
		background(t, "AfterFailure", func() error { return <-causes }),
		background(t, "Event", func() error {
			for {
				e, err := c.Event(t.Context())
				if err != nil {
					return err
				}
				last = e
			}
		}),
	}
	v.remove()
	for _, returned := range callers {
		rig.Is(t, returned(), uverbs.ErrRemoved, "was removed", "open it again")
	}
	if last.Type != uverbs.EventDeviceFatal || outstanding != 0 || len(polled) != sends || len(awaited) != 1 {
		t.Fatalf("the last event is %v, %d writes are lost, Poll gave %v and Wait %v",
			last, outstanding, polled, awaited)
	}
	for id, wc := range polled {
		// The kernel may destroy the MR before the QP, while a card is still retrying the first send.
		lostItsMR := id == 0 && v.card != nil && wc.Status == uverbs.LocalProtection
		if !lostItsMR {
			failedWith(t, wc, "device", uverbs.Flushed)
		}
		if wc.ID != uint64(id) || wc.QPN != stalled.QP.QPN() {
			t.Errorf("completion %d is %v", id, wc)
		}
	}
	want := uverbs.WC{ID: 7, Status: uverbs.Flushed, Flags: uverbs.Received, QPN: sleeper.QP.QPN()}
	if awaited[0] != want {
		t.Errorf("got %v, want %v", awaited[0], want)
	}
	flushed := uverbs.WC{ID: 1, Status: uverbs.Flushed, Flags: uverbs.Received, QPN: sharer.QP.QPN()}
	if len(shared) != 1 || shared[0] != flushed {
		t.Errorf("the SRQ's receive gave %v", shared)
	}
	for _, err := range []error{
		write(stalled, uverbs.Remote{}, 8), stalled.SQ.Submit(), stalled.RQ.Post(1), srq.Post(1), stalled.QP.Reset(),
		stalled.QP.Drain(t.Context(), nil), rig.Err(stalled.PD.Alloc(8, 0)),
		rig.Err(c.QueryPort(1)), rig.Err(c.Counters(1)),
	} {
		rig.Is(t, err, uverbs.ErrRemoved)
	}
	rig.Same(t, memory, rig.Fill(make([]byte, len(memory)), 1))
	rig.OK(t, stalled.QP.Close(), stalled.CQ.Close(), stalled.MR.Close(), stalled.PD.Close(),
		window.Close(), srq.Close())
	rig.Is(t, rig.Err(uverbs.Open(v.name)), uverbs.ErrNoDevice)
	bystander.Works(itsPeer)

	// The new device has the old one's node, and is watched afresh.
	v.restore()
	a, b := pairOn(t, v.name)
	a.Works(b)
	if v.card != nil {
		v.remove()
	} else { // rxe also goes with its interface
		replace := exec.Command("sh", "-c", "ip link del d9; ip link add d9 type dummy")
		rig.OK(t, background(t, "the removal", replace.Run)())
	}
	awaitEvent(t, a.Context, uverbs.Event{Type: uverbs.EventDeviceFatal})
}

// TestOpenRacesWithRemoval leaves its contexts open, so one that is not watched holds the
// kernel up.
func TestOpenRacesWithRemoval(t *testing.T) {
	t.Cleanup(leaksAcrossRemoval(t))
	v := newVictim(t)
	device := open(t, v.name).Device()
	var openers sync.WaitGroup
	for range 2 {
		openers.Go(func() {
			for c, err := device.Open(); err == nil; {
				previous := c
				c, err = device.Open()
				if err == nil {
					_ = previous.Close()
				} else {
					t.Cleanup(func() { rig.OK(t, previous.Close()) })
				}
			}
		})
	}
	v.remove()
	openers.Wait()
}

// streams returns both ends of a connection to l, which has carried a byte.
func (v *victim) streams(l *rdmanet.Listener) (client, server net.Conn) {
	t := v.t
	t.Helper()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	client, err := rdmanet.Dial(patient(t), net.JoinHostPort(v.address, port))
	rig.OK(t, err)
	server, err = l.Accept()
	rig.OK(t, err)
	rig.CloseDespiteRemoval(t, client, server)
	got := make([]byte, 1)
	rig.OK(t, rig.Err(client.Write([]byte{42})), rig.Err(io.ReadFull(server, got)))
	rig.Same(t, got, []byte{42})
	return client, server
}

func listen(t *testing.T, address string) *rdmanet.Listener {
	t.Helper()
	l, err := rdmanet.Listen(address)
	rig.OK(t, err)
	t.Cleanup(func() { rig.OK(t, l.Close()) })
	return l
}

func TestRemovalOfConnections(t *testing.T) {
	t.Cleanup(leaksAcrossRemoval(t))
	v := newVictim(t)
	bound, wildcard := listen(t, v.address+":7471"), listen(t, ":7472")
	reader, _ := v.streams(bound)
	writer, _ := v.streams(wildcard)
	cm, err := rdmacm.Listen(v.address+":7473", rdmacm.Options{})
	rig.OK(t, err)
	t.Cleanup(func() { rig.OK(t, cm.Close()) })

	read := background(t, "Read", func() error { return rig.Err(reader.Read(make([]byte, 1))) })
	written := background(t, "Write", func() error { return rig.Err(writer.Write(make([]byte, 16<<20))) })
	accepted := background(t, "Accept of rdmanet", func() error { return rig.Err(bound.Accept()) })
	acceptedCM := background(t, "Accept of rdmacm", func() error { return rig.Err(cm.Accept(t.Context())) })
	v.remove()
	rig.Is(t, read(), syscall.ECONNRESET, "device", "removed")
	rig.Is(t, written(), syscall.ECONNRESET, "device", "removed")
	rig.Is(t, acceptedCM(), uverbs.ErrRemoved, "being removed")
	err = accepted()
	rig.Is(t, err, uverbs.ErrRemoved, "being removed")
	if op, ok := errors.AsType[*net.OpError](err); !ok || op.Temporary() {
		t.Errorf("a server would try again after %v", err)
	}

	// A listener on every address outlasts the device. The other's port is free again.
	v.restore()
	v.streams(wildcard)
	v.streams(listen(t, bound.Addr().String()))
}
