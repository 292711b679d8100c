package uverbs

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPinToCPU(t *testing.T) {
	runtime.LockOSThread() // so that the thread can be examined after unpin
	defer runtime.UnlockOSThread()
	allowed := func() (set unix.CPUSet) {
		if err := unix.SchedGetaffinity(0, &set); err != nil {
			t.Fatal(err)
		}
		return set
	}
	before, pinned := allowed(), 0
	for cpu := range 1024 {
		if !before.IsSet(cpu) {
			continue
		}
		unpin, err := PinToCPU(cpu)
		if err != nil {
			t.Fatal(err)
		}
		if now := allowed(); now.Count() != 1 || !now.IsSet(cpu) {
			t.Errorf("pinned to %d, and allowed %x", cpu, now)
		}
		unpin()
		unpin()
		pinned++
	}
	for _, cpu := range []int{-1, 1023, 1 << 30} {
		if _, err := PinToCPU(cpu); !errors.Is(err, ErrInvalid) {
			t.Errorf("CPU %d: %v", cpu, err)
		}
	}
	if pinned == 0 || allowed() != before {
		t.Errorf("after %d CPUs, allowed %x, and before %x", pinned, allowed(), before)
	}
}
