package conformance

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

const dmaBufSize = 256 << 10

// Every byte is checked through the test's own mapping, and so are those around the MR.
func TestDMABuf(t *testing.T) {
	const offset, length, iova = 65536 + 24, 150_001, 0x7f00_0000_0000 + 24
	c, gpu := rig.OpenWithDMABuf(t, dmaBufSize)
	pd, err := c.AllocPD()
	rig.OK(t, err)
	byOffset, err := pd.RegisterDMABuf(gpu.FD, offset, length, rig.FullAccess(c))
	rig.OK(t, err)
	if byOffset.Remote().Addr != offset {
		t.Errorf("the MR is at %#x, and not at its offset", byOffset.Remote().Addr)
	}
	rig.Is(t, pd.Close(), uverbs.ErrInUse)

	a, first := rig.NewEnd(t, rig.Open(t), reliable), rig.NewEnd(t, c, reliable)
	mr, err := first.PD.RegisterDMABufAt(gpu.FD, offset, length, iova, rig.FullAccess(c))
	rig.OK(t, err)
	b := first.Beside(rig.Reliable(uverbs.QPOptions{SignalAll: true})) // after the MR, so it does not scatter
	rig.Connect(t, a, b, uverbs.ConnectOptions{})
	whole, host := mr.Slice(0, length), a.Alloc(length, rig.AllAccess).Slice(0, length)
	if mr.Bytes() != nil || whole.Bytes() != nil || mr.Len() != length || whole.Len() != length {
		t.Errorf("%v has bytes, or the wrong length", mr)
	}

	for seed, n := range []int{length, 33, 32, 1} {
		far, near := whole.Slice(length-n, n), host.Slice(0, n)
		for way, fill := range []func(){
			func() { a.Do(a.Write(1, near, far.Remote(), uverbs.Signaled)) },
			func() { b.Do(b.Read(2, far, near.Remote(), 0)) },
			func() { pass(t, a, b, near, far) },
		} {
			want := slices.Clone(gpu.Bytes)
			copy(want[offset+length-n:], rig.Fill(near.Bytes(), uint64(seed*3+way)))
			fill()
			rig.Same(t, gpu.Bytes, want)
		}
		for way, fetch := range []func(){
			func() { a.Do(a.Read(3, near, far.Remote(), uverbs.Signaled)) },
			func() { b.Do(b.Write(4, far, near.Remote(), 0)) },
			func() { pass(t, b, a, far, near) },
		} {
			want := rig.Fill(gpu.Bytes[offset+length-n:][:n], uint64(100+seed*3+way))
			fetch()
			rig.Same(t, near.Bytes(), want)
		}
	}
	rig.OK(t, mr.Close())
	rig.Is(t, b.Send(5, whole.Slice(0, 8), 0), uverbs.ErrClosed)
}

// pass sends from one Buf into another.
func pass(t *testing.T, sender, receiver *rig.End, from, to uverbs.Buf) {
	t.Helper()
	for sender.AH != nil && from.Len() > longestSend(sender) { // on EFA a send is one packet
		n := longestSend(sender)
		pass(t, sender, receiver, from.Slice(0, n), to.Slice(0, n))
		from, to = from.Slice(n, from.Len()-n), to.Slice(n, to.Len()-n)
	}
	rig.OK(t, receiver.RQ.Recv(71, to))
	sender.Do(sender.Send(72, from, uverbs.Signaled))
	receiver.Expect(uverbs.WC{ID: 71, Op: uverbs.OpRecv, Flags: uverbs.Received, Len: uint32(from.Len())})
}

func TestDMABufAndScatter(t *testing.T) {
	c, gpu := rig.OpenWithDMABuf(t, dmaBufSize)
	a, b := rig.NewEnd(t, rig.Open(t), uverbs.QPOptions{}), rig.NewEnd(t, c, uverbs.QPOptions{SignalAll: true})
	rig.Connect(t, a, b, uverbs.ConnectOptions{})
	taken, err := b.PD.CreateSRQ(uverbs.SRQOptions{})
	rig.OK(t, err)
	b.Beside(uverbs.QPOptions{SRQ: taken})
	mr, err := b.PD.RegisterDMABuf(gpu.FD, 0, dmaBufSize, uverbs.LocalWrite)
	rig.OK(t, err)
	pool, err := uverbs.NewPool(mr, 64)
	rig.OK(t, err)
	buf, _ := pool.Get()
	if pool.Cap() != dmaBufSize/64 || buf.Len() != 64 || buf.Bytes() != nil {
		t.Errorf("the pool has %d buffers, and one has the length %d and bytes %v", pool.Cap(), buf.Len(), buf.Bytes())
	}

	for _, err := range []error{
		b.RQ.Recv(1, buf), b.RQ.Post(1, buf), b.RQ.Repost(pool, 0), rig.Err(b.RQ.RepostBatch(pool, []int{0})),
		rig.Err(b.RQ.RecvBatch([]uverbs.Receive{{Buf: buf}})), taken.Recv(1, buf),
		b.SQ.Read(1, buf, a.MR.Remote(), 0), b.SQ.FetchAdd(1, buf.Slice(0, 8), a.MR.Remote(), 1, 0),
		rig.Err(b.SQ.PostBatch([]uverbs.Transfer{{Op: uverbs.OpRead, Buf: buf, Remote: a.MR.Remote()}})),
	} {
		rig.Is(t, err, uverbs.ErrBadRequest, "dma-buf", "ScatterOff")
	}
	pass(t, b, a, buf, a.MR.Slice(0, 64)) // sending is safe on any QP

	// An SRQ that has had a dma-buf turns scatter off, even for a QP that asks for it.
	srq, err := b.PD.CreateSRQ(uverbs.SRQOptions{})
	rig.OK(t, err, srq.Recv(2, pool.At(3)))
	sender := a.Beside(uverbs.QPOptions{})
	receiver := b.Beside(uverbs.QPOptions{SRQ: srq, ScatterToCQE: uverbs.ScatterAll})
	rig.Connect(t, sender, receiver, uverbs.ConnectOptions{})
	message := a.MR.Slice(0, 16)
	rig.Fill(message.Bytes(), 1)
	sender.Do(sender.SQ.Send(3, message, uverbs.Signaled))
	receiver.Expect(uverbs.WC{ID: 2, Op: uverbs.OpRecv, Flags: uverbs.Received, Len: 16})
	rig.Same(t, gpu.Bytes[3*64:][:16], message.Bytes())
	rig.OK(t, pool.Put(buf))
}

func TestDMABufRefusals(t *testing.T) {
	c, gpu := rig.OpenWithDMABuf(t, dmaBufSize)
	e := rig.NewEnd(t, c, reliable)
	e.ConnectToItself()
	try := func(fd int, offset uint64, length int, access uverbs.Access) error {
		return rig.Err(e.PD.RegisterDMABuf(fd, offset, length, access))
	}
	rig.Is(t, try(gpu.FD, 0, 0, 0), uverbs.ErrEmptyBuffer)
	rig.Is(t, try(gpu.FD, 0, -1, 0), uverbs.ErrInvalid, "negative")
	rig.Is(t, try(-1, 0, 1, 0), uverbs.ErrInvalid, "descriptor")
	rig.Is(t, try(1<<20, 0, 1, 0), syscall.EBADF, "not open")
	rig.Is(t, try(gpu.FD, 1, dmaBufSize, 0), syscall.EINVAL, "pass its end")
	noWindows := uverbs.ErrInvalid
	if rig.EFA() { // on any memory
		noWindows = errors.ErrUnsupported
	}
	rig.Is(t, try(gpu.FD, 0, 1, uverbs.WindowBind), noWindows, "WindowBind")
	rig.Is(t, try(gpu.FD, 0, 1, uverbs.RemoteWrite), uverbs.ErrInvalid, "LocalWrite")
	rig.Is(t, rig.Err(e.PD.RegisterDMABufAt(gpu.FD, 8, 1, 0, 0)), uverbs.ErrInvalid, "must agree")

	mr, err := e.PD.RegisterDMABuf(gpu.FD, 0, dmaBufSize, 0)
	rig.OK(t, err)
	rig.Is(t, e.RQ.Recv(1, mr.Slice(0, 8)), uverbs.ErrReadOnly)
	rig.Is(t, e.Send(1, mr.Slice(dmaBufSize, 1), 0), uverbs.ErrOutOfRange)
	rig.Is(t, e.Send(1, mr.BufOf(gpu.Bytes[:8]), 0), uverbs.ErrOutOfRange)
	rig.Is(t, rig.Err(mr.Reregister(uverbs.MRChange{PD: e.PD})), errors.ErrUnsupported)
}

// What QueryMemory denies must fail as unsupported. The other tests show that the rest works.
func TestMemoryThatTheDeviceLacks(t *testing.T) {
	e := rig.NewEnd(t, rig.Open(t), reliable)
	attr := rig.Memory(t, e.Context)
	t.Logf("%+v", attr)
	check := func(has bool, call func() error) {
		t.Helper()
		if !has {
			rig.Is(t, call(), errors.ErrUnsupported, "the device")
		}
	}
	check(attr.DMABuf, func() error { return rig.Err(e.PD.RegisterDMABuf(0, 0, 4096, 0)) })
	check(attr.OnDemand, func() error { return rig.Err(e.PD.Alloc(4096, uverbs.OnDemand)) })
	check(attr.OnDemand, func() error { return e.MR.Prefetch(0, 1, 0) })
	paged := uverbs.MRChange{Access: new(uverbs.OnDemand)}
	check(attr.OnDemand, func() error { return rig.Err(e.MR.Reregister(paged)) })
	check(attr.Implicit, func() error { return rig.Err(e.PD.RegisterImplicit(uverbs.ImplicitOptions{})) })
	check(attr.Reregister, func() error { return rig.Err(e.MR.Reregister(uverbs.MRChange{PD: e.PD})) })
	check(attr.ReregisterBytes, func() error { return rig.Err(e.MR.Reregister(uverbs.MRChange{Bytes: []byte{1}})) })
	e.ConnectToItself()
	if rig.EFA() { // which may have no writes
		rig.OK(t, e.RQ.Post(1))
		e.Do(e.Send(2, uverbs.Buf{}, 0))
		return
	}
	e.Do(e.SQ.Write(1, e.MR.Slice(0, 8), e.MR.Remote().Add(8), uverbs.Signaled))
}
