package kernel

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWithoutSignalsMasksOnlyTheCall(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := blockedSignals(t)
	var during unix.Sigset_t
	err := withoutSignals(func() error {
		during = blockedSignals(t)
		return unix.ECONNREFUSED
	})
	if !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("the call's error became %v", err)
	}

	const setuidSignal = unix.Signal(33)
	wanted := map[unix.Signal]bool{unix.SIGURG: true, unix.SIGPROF: true, unix.SIGCHLD: true, setuidSignal: false}
	for signal, want := range wanted {
		blocked := during.Val[0]>>(signal-1)&1 == 1
		if blocked != want {
			t.Errorf("signal %d: blocked is %t during the call", signal, blocked)
		}
	}
	after := blockedSignals(t)
	if after != before {
		t.Errorf("the mask was %x, and is now %x", before.Val[0], after.Val[0])
	}
}

func blockedSignals(t *testing.T) unix.Sigset_t {
	var set unix.Sigset_t
	err := unix.PthreadSigmask(unix.SIG_BLOCK, nil, &set)
	if err != nil {
		t.Fatal(err)
	}
	return set
}
