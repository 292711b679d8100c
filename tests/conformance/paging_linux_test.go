package conformance

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// A page that the process has replaced must reach the device as it is now.
func TestOnDemandFollowsTheProcess(t *testing.T) {
	a, b := pagedPair(t, uverbs.QPOptions{})
	explicit := b.Alloc(64<<10, rig.AllAccess|uverbs.OnDemand)
	memory, got := explicit.Bytes(), a.MR.Slice(0, 64<<10)
	follow := func(mr *uverbs.MR) {
		for round := range uint64(3) {
			rig.OK(t, unix.Madvise(memory, unix.MADV_DONTNEED))
			rig.Fill(memory, round)
			pass(t, b, a, mr.BufOf(memory), got)
			rig.Same(t, got.Bytes(), memory)
		}
	}
	follow(explicit)
	follow(view(t, implicitMR(t, b, uverbs.ImplicitOptions{}), memory))
}

// A file may shrink under its mapping. A request then fails, and the process must live, though a small
// payload is Poll's to copy.
func TestOnDemandPastTheEndOfAFile(t *testing.T) {
	rig.NotOnEFA(t, "on-demand paging")
	const size = 64 << 10
	for _, kind := range []string{"explicit", "implicit"} {
		t.Run(kind, func(t *testing.T) {
			root, peer := pagedPair(t, uverbs.QPOptions{})
			file, err := os.Create(filepath.Join(t.TempDir(), "file"))
			rig.OK(t, err, file.Truncate(size))
			defer file.Close()
			memory := rig.Map(t, int(file.Fd()), size, unix.PROT_READ|unix.PROT_WRITE)
			mr, err := root.PD.Register(memory, rig.AllAccess|uverbs.OnDemand)
			rig.OK(t, err)
			if kind == "implicit" {
				opts := uverbs.ImplicitOptions{Access: rig.AllAccess, ExposeWholeProcess: true}
				mr = view(t, implicitMR(t, root, opts), memory)
			}
			rig.OK(t, mr.Prefetch(0, size, uverbs.PrefetchWrite), file.Truncate(0))
			rig.Is(t, mr.Prefetch(0, size, 0), syscall.EFAULT, "past the end of its file")

			for _, n := range []int{8, 5000} {
				pair := func() (owner, other *rig.End) {
					owner, other = root.Beside(uverbs.QPOptions{SignalAll: true}), peer.Beside(uverbs.QPOptions{})
					rig.Connect(t, owner, other, uverbs.ConnectOptions{})
					return owner, other
				}
				gone, good := mr.Slice(0, n), peer.MR.Slice(0, n)
				owner, other := pair()
				rig.OK(t, owner.RQ.Recv(1, gone), other.SQ.SendNow(2, good, uverbs.Signaled))
				failsWith(t, owner, 1, uverbs.LocalProtection)

				owner, _ = pair()
				rig.OK(t, owner.SQ.Read(3, gone, good.Remote(), 0), owner.SQ.Submit())
				failsWith(t, owner, 3, uverbs.LocalProtection)

				owner, _ = pair()
				rig.OK(t, owner.SQ.WriteNow(4, gone, good.Remote(), 0))
				failsWith(t, owner, 4, uverbs.LocalProtection)

				_, other = pair()
				rig.OK(t, other.SQ.WriteNow(5, good, gone.Remote(), uverbs.Signaled))
				failsWith(t, other, 5, uverbs.RemoteAccess)
			}
		})
	}
}

// The kernel's command is not used for paged memory, so the library must itself leave exactly one MR behind.
func TestReregisterOnDemandLeavesOneMR(t *testing.T) {
	a, b := pagedPair(t, uverbs.QPOptions{})
	paged, from := b.Alloc(8192, rig.AllAccess|uverbs.OnDemand), a.MR.Slice(0, 8192)
	oldRemote := paged.Remote()
	reaches := func(mr *uverbs.MR, seed uint64) {
		t.Helper()
		rig.Fill(from.Bytes(), seed)
		a.Do(a.SQ.Write(1, from, mr.Remote(), uverbs.Signaled))
		rig.Same(t, mr.Bytes(), from.Bytes())
	}

	unpinnable, err := unix.Mmap(-1, 0, 8192, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	rig.OK(t, err)
	defer func() { rig.OK(t, unix.Munmap(unpinnable)) }()
	_, err = paged.Reregister(uverbs.MRChange{Access: new(rig.AllAccess), Bytes: unpinnable})
	rig.Is(t, err, syscall.EFAULT, "cannot be pinned")
	reaches(paged, 1)

	reaches(reregister(t, paged, uverbs.MRChange{Access: new(rig.AllAccess)}), 2)
	rig.OK(t, a.SQ.WriteNow(2, from, oldRemote, uverbs.Signaled))
	failsWith(t, a, 2, uverbs.RemoteAccess)
}
