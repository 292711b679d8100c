package kernel

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// withoutSignals runs a system call that no ordinary signal may interrupt. Signals for the process go to
// another thread, and those for this thread wait. Real-time signals stay open, because syscall.Setuid
// stops the whole program until every thread has taken one.
func withoutSignals(call func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var ordinary, before unix.Sigset_t
	ordinary.Val[0] = 1<<31 - 1 // signals 1 to 31
	err := unix.PthreadSigmask(unix.SIG_BLOCK, &ordinary, &before)
	if err != nil {
		return err
	}
	err = call()
	restoreErr := unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if restoreErr != nil {
		return errors.Join(err, restoreErr)
	}
	return err
}
