package conformance

import (
	"encoding/binary"
	"errors"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// pagedPair is rig.Pair on a device that has on-demand paging.
func pagedPair(t *testing.T, opts uverbs.QPOptions) (a, b *rig.End) {
	t.Helper()
	a, b = rig.Pair(t, rig.Reliable(opts))
	if !rig.Memory(t, a.Context).OnDemand {
		t.Skip("the device has no on-demand paging")
	}
	return a, b
}

// implicitMR registers the whole process in an End's PD.
func implicitMR(t *testing.T, e *rig.End, opts uverbs.ImplicitOptions) *uverbs.ImplicitMR {
	t.Helper()
	if !rig.Memory(t, e.Context).Implicit {
		t.Skip("the device has no implicit on-demand paging")
	}
	m, err := e.PD.RegisterImplicit(opts)
	rig.OK(t, err)
	return m
}

func view(t *testing.T, m *uverbs.ImplicitMR, b []byte) *uverbs.MR {
	t.Helper()
	mr, err := m.View(b)
	rig.OK(t, err)
	return mr
}

// Each request meets pages that the device has never had, at both ends.
func TestOnDemand(t *testing.T) {
	const stride = 128 << 10
	a, b := pagedPair(t, uverbs.QPOptions{SendSGEs: 2, RecvSGEs: 2, SignalAll: true})
	ours, theirs := a.Alloc(4<<20, rig.AllAccess|uverbs.OnDemand), b.Alloc(4<<20, rig.AllAccess|uverbs.OnDemand)
	at := 0
	fresh := func(n int) (near, far uverbs.Buf) {
		at += stride
		return ours.Slice(at-16, n), theirs.Slice(at-8, n)
	}
	for _, n := range []int{24, 70_001} {
		near, far := fresh(n)
		rig.Fill(near.Bytes(), 1)
		a.Do(a.SQ.Write(1, near, far.Remote(), 0))
		rig.Same(t, far.Bytes(), near.Bytes())

		near, far = fresh(n)
		rig.Fill(far.Bytes(), 2)
		a.Do(a.SQ.Read(2, near, far.Remote(), 0))
		rig.Same(t, near.Bytes(), far.Bytes())

		near, far = fresh(n)
		rig.Fill(near.Bytes(), 3)
		pass(t, a, b, near, far)
		rig.Same(t, far.Bytes(), near.Bytes())
	}

	// An atomic must happen once, though both ends stop for a page.
	late, peer := a.Beside(uverbs.QPOptions{}), b.Beside(uverbs.QPOptions{}) // these do not scatter its answer
	rig.Connect(t, late, peer, uverbs.ConnectOptions{})
	old, word := fresh(8)
	binary.NativeEndian.PutUint64(word.Bytes(), 40)
	late.Do(late.SQ.FetchAdd(3, old, word.Remote(), 2, uverbs.Signaled))
	before, after := binary.NativeEndian.Uint64(old.Bytes()), binary.NativeEndian.Uint64(word.Bytes())
	if before != 40 || after != 42 {
		t.Errorf("adding 2 to 40 fetched %d and left %d", before, after)
	}

	// Pinned and paged memory in one request.
	near, far := fresh(9000)
	head, room := a.MR.Slice(0, 5000), b.MR.Slice(0, 5000)
	rig.Fill(head.Bytes(), 4)
	rig.Fill(near.Bytes(), 5)
	rig.OK(t, b.RQ.Post(4, room, far))
	a.Do(a.SQ.Post(&uverbs.SendWR{Op: uverbs.OpSend, Bufs: []uverbs.Buf{head, near}}))
	b.Expect(uverbs.WC{ID: 4, Op: uverbs.OpRecv, Flags: uverbs.Received, Len: 14000})
	rig.Same(t, room.Bytes(), head.Bytes())
	rig.Same(t, far.Bytes(), near.Bytes())
}

func TestPrefetch(t *testing.T) {
	const size = 1 << 20
	a, b := pagedPair(t, uverbs.QPOptions{})
	mr, readOnly := b.Alloc(size, rig.AllAccess|uverbs.OnDemand), b.Alloc(size, uverbs.OnDemand)
	from := a.MR.Slice(0, 10_000)
	for i, flags := range []uverbs.PrefetchFlags{
		0, uverbs.PrefetchWrite, uverbs.PrefetchPresent, uverbs.PrefetchWrite | uverbs.PrefetchAsync,
	} {
		to := mr.Slice(i*size/4+1, from.Len())
		rig.OK(t, mr.Prefetch(i*size/4+1, from.Len(), flags))
		rig.Fill(from.Bytes(), uint64(i))
		a.Do(a.SQ.Write(1, from, to.Remote(), uverbs.Signaled))
		rig.Same(t, to.Bytes(), from.Bytes())
	}
	rig.OK(t, readOnly.Prefetch(0, size, 0), mr.Prefetch(size, 0, 0))
	rig.Is(t, readOnly.Prefetch(0, 1, uverbs.PrefetchWrite), uverbs.ErrInvalid, "LocalWrite")
	rig.Is(t, b.MR.Prefetch(0, 1, 0), uverbs.ErrInvalid, "pinned")
	rig.Is(t, mr.Prefetch(0, 1, uverbs.PrefetchWrite|uverbs.PrefetchPresent), uverbs.ErrInvalid, "flags")
	for _, bad := range [][2]int{{-1, 1}, {0, -1}, {1, size}, {size + 1, 0}} {
		rig.Is(t, mr.Prefetch(bad[0], bad[1], 0), uverbs.ErrInvalid, "not within")
	}
	rig.OK(t, mr.Close())
	rig.Is(t, mr.Prefetch(0, 1, 0), uverbs.ErrClosed)
}

func TestSRQRefusesOnDemand(t *testing.T) {
	e, _ := pagedPair(t, uverbs.QPOptions{})
	if rig.Traits(e.Context).Software {
		t.Skip("only a card's SRQ cannot wait for a page")
	}
	srq, err := e.PD.CreateSRQ(uverbs.SRQOptions{})
	rig.OK(t, err)
	buf := e.Alloc(4096, uverbs.LocalWrite|uverbs.OnDemand).Slice(0, 64)
	rig.Is(t, srq.Recv(1, buf), errors.ErrUnsupported, "SRQ", "pinned")
	rig.Is(t, srq.Post(1, buf), errors.ErrUnsupported)
}

func TestImplicit(t *testing.T) {
	a, b := pagedPair(t, uverbs.QPOptions{})
	m := implicitMR(t, b, uverbs.ImplicitOptions{Access: uverbs.LocalWrite})
	var onStack [100]byte // until the view moves it
	var last *uverbs.MR
	for i, memory := range [][]byte{onStack[:], make([]byte, 20), make([]byte, 60_000)} {
		last = view(t, m, memory)
		growStack(64)
		near, far := a.MR.Slice(0, len(memory)), last.BufOf(memory)
		rig.Fill(near.Bytes(), uint64(i))
		pass(t, a, b, near, far)
		rig.Same(t, memory, near.Bytes())
		rig.Fill(memory, uint64(10+i))
		b.Do(b.SQ.Write(1, far, near.Remote(), uverbs.Signaled))
		rig.Same(t, near.Bytes(), memory)
		rig.OK(t, last.Prefetch(0, last.Len(), uverbs.PrefetchWrite))
	}
	rig.Is(t, rig.Err(m.View(nil)), uverbs.ErrEmptyBuffer)
	rig.Is(t, m.Close(), uverbs.ErrInUse)

	// A view holds its bytes, though the program has dropped both.
	held := weak.Make(&view(t, m, make([]byte, 4096)).Bytes()[0])
	runtime.GC()
	if held.Value() == nil {
		t.Error("the collector has freed the bytes of an open view")
	}

	stale := last.Slice(0, 8)
	rig.OK(t, last.Close())
	rig.Is(t, b.RQ.Recv(1, stale), uverbs.ErrClosed)
	rig.OK(t, b.PD.CloseAll(), m.Close())
	rig.Is(t, rig.Err(m.View(onStack[:])), uverbs.ErrClosed)
}

func TestImplicitKeepsPeersOut(t *testing.T) {
	a, b := pagedPair(t, uverbs.QPOptions{})
	m := implicitMR(t, b, uverbs.ImplicitOptions{Access: uverbs.LocalWrite | uverbs.WindowBind})
	for _, access := range []uverbs.Access{uverbs.RemoteRead, uverbs.RemoteWrite, uverbs.RemoteAtomic} {
		_, err := b.PD.RegisterImplicit(uverbs.ImplicitOptions{Access: uverbs.LocalWrite | access})
		rig.Is(t, err, uverbs.ErrInvalid, "all of this process's memory", "window", "ExposeWholeProcess")
	}
	memory := rig.Fill(make([]byte, 20_000), 1)
	mr, got := view(t, m, memory), a.MR.Slice(0, 10_000)
	if mr.Remote().Key != 0 {
		t.Errorf("a view gives away the key %#x", mr.Remote().Key)
	}

	// A window lends a part.
	mw, err := b.PD.AllocMW(uverbs.MWType2)
	rig.OK(t, err)
	lent, err := b.SQ.Bind(1, mw, mr.Slice(5000, got.Len()), uverbs.RemoteRead, uverbs.Signaled)
	b.Do(err)
	a.Do(a.SQ.Read(2, got, lent, uverbs.Signaled))
	rig.Same(t, got.Bytes(), memory[5000:15_000])

	// Exposed, a key reaches bytes that no view has.
	exposed := implicitMR(t, b, uverbs.ImplicitOptions{Access: uverbs.RemoteRead, ExposeWholeProcess: true})
	a.Do(a.SQ.Read(3, got, view(t, exposed, memory[:1]).Remote().Add(1), uverbs.Signaled))
	rig.Same(t, got.Bytes(), memory[1:10_001])

	// The local key of the other is no way in.
	rig.OK(t, a.SQ.Read(4, got, uverbs.Remote{Addr: mr.Remote().Addr, Key: mr.LKey()}, uverbs.Signaled), a.SQ.Submit())
	failsWith(t, a, 4, uverbs.RemoteAccess)
}

// The hook has the tracer's decoder.
func TestMemoryCommandsAreDecoded(t *testing.T) {
	var log strings.Builder
	host, name := rig.Host(t)
	c, err := host.WithHook(func(d abi.Description) { log.WriteString(d.String() + "\n") }).Open(name)
	rig.OK(t, err)
	defer c.Close()
	if !rig.Memory(t, c).DMABuf || rig.EFA() {
		t.Skip("the device lacks dma-bufs or paging")
	}
	pd, err := c.AllocPD()
	rig.OK(t, err)
	mr, err := pd.Alloc(8192, uverbs.LocalWrite|uverbs.OnDemand)
	rig.OK(t, err)
	rig.OK(t, mr.Prefetch(0, 5000, uverbs.PrefetchWrite))
	pinned, err := pd.Alloc(8192, uverbs.LocalWrite)
	rig.OK(t, err)
	reregister(t, pinned, uverbs.MRChange{PD: pd, Bytes: pinned.Bytes()})
	_, _ = pd.RegisterDMABufAt(1<<20, 0x10000, 77, 0x20000, uverbs.RemoteRead)
	for _, want := range []string{
		"general_caps=SUPPORT|IMPLICIT", "rc_odp_caps=SEND|RECV|WRITE|READ", "access_flags=LOCAL_WRITE|ON_DEMAND",
		"MR.ADVISE_MR", "advice=PREFETCH_WRITE flags=FLUSH sge_list={0={addr=0x", "length=5000 lkey=0x",
		"MR.REREG_MR", "flags=TRANS|PD",
		"MR.REG_DMABUF_MR", "offset=0x10000 length=77 iova=0x20000 fd=1048576 access_flags=REMOTE_READ -> EBADF",
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %q in:\n%s", want, &log)
		}
	}
}

// failsWith waits for the failure of a request.
func failsWith(t *testing.T, e *rig.End, id uint64, status uverbs.Status) {
	t.Helper()
	wc := e.Next()
	if wc.ID != id || wc.Status != status {
		t.Fatalf("got %v\nwant request %d to fail with %v", wc, id, status)
	}
}
