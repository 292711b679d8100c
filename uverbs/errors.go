package uverbs

import (
	"errors"
	"syscall"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/pages"
)

// The errors of the control path; test for them with errors.Is. Each also
// matches the errno that the kernel gives for the same fault. What a device or
// system lacks matches errors.ErrUnsupported.
var (
	// ErrNoDevice means that there is no such device, or none that can be used.
	ErrNoDevice = cause.New(syscall.ENODEV, "no RDMA device")
	// ErrBadPort means that the device has no such port. Ports start at 1.
	ErrBadPort = cause.New(syscall.EINVAL, "no such port")
	// ErrPortDown means that the port is not active.
	ErrPortDown = cause.New(syscall.ENETDOWN, "port is down")
	// ErrNoGID means that the port has no GID that suits.
	ErrNoGID = cause.New(syscall.ENODATA, "no such GID")
	// ErrInUse means that an object cannot be closed while another depends on it.
	ErrInUse = cause.New(syscall.EBUSY, "object is in use")
	// ErrEmptyBuffer means that there are no bytes to register.
	ErrEmptyBuffer = cause.New(syscall.EINVAL, "cannot register an empty buffer")
	// ErrLockedMemory means that the process may pin no more memory. The text gives the
	// limit, and how to raise it.
	ErrLockedMemory = pages.ErrLockedMemory
	// ErrLimit means that a value is beyond what the device allows. The text
	// names the limit.
	ErrLimit = driver.ErrLimit
	// ErrInvalid means that an argument is wrong on any device. The text says how.
	ErrInvalid = cause.New(syscall.EINVAL, "invalid argument")
)

// An OpError is a failure on the control path.
type OpError struct {
	Op     string // the verb, such as "create QP"
	Device string // empty if there is none yet
	Err    error  // the cause, and the likely fix
}

// Error names the verb, the device and the cause.
func (e *OpError) Error() string {
	if e.Device == "" {
		return e.Op + ": " + e.Err.Error()
	}
	return e.Op + " on " + cause.Printable(e.Device) + ": " + e.Err.Error()
}

// Unwrap returns e.Err.
func (e *OpError) Unwrap() error { return e.Err }

// hint adds the likely fix to an errno from the kernel.
func hint(err error, errno syscall.Errno, fix string) error {
	if errors.Is(err, errno) {
		return cause.New(err, err.Error()+": "+fix)
	}
	return err
}

// A bound is a value that the caller chose, and the most that it may be.
type bound struct {
	name       string
	value, max int
}

func checkBounds(bounds ...bound) error {
	for _, b := range bounds {
		if b.value < 0 {
			return cause.Newf(ErrInvalid, "%s is negative: %d", b.name, b.value)
		}
		if b.value > b.max {
			return cause.Newf(ErrLimit, "%s is %d, and the limit is %d", b.name, b.value, b.max)
		}
	}
	return nil
}
