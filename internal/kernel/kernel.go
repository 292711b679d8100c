// Package kernel is the one seam between the library and Linux. The real kernel
// and the simulator both stand behind [Host], and nothing above knows which.
package kernel

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"time"

	"github.com/pureverbs/pureverbs/abi"
)

// A Host is a machine's RDMA stack. It is safe for concurrent use.
type Host interface {
	// Devices lists the devices that offer verbs, whether or not they open.
	Devices() ([]Device, error)
	// Sysfs returns what is under /sys.
	Sysfs() fs.FS
	// Open opens a device's uverbs node.
	Open(Device) (File, error)
	// OpenCM opens the connection manager's node.
	OpenCM() (CMFile, error)
	// Lookup returns the addresses of a host name.
	Lookup(ctx context.Context, name string) ([]netip.Addr, error)
}

// A Device is what discovery knows about a device.
type Device struct {
	Name         string // such as mlx5_0
	Node         string // such as uverbs0
	Major, Minor uint32 // of the node
	Index        int    // in RDMA netlink; -1 if unknown
	Driver       string // such as mlx5; empty if unknown
	DriverID     uint32 // RDMA_DRIVER_*
	ABI          uint64 // the version of the driver's ABI
}

// A File is an open uverbs node. Its errors are bare errnos. It is safe for
// concurrent use, except that Close must be its last call.
type File interface {
	// Ioctl runs a command.
	Ioctl(*abi.Command) error
	// Write runs a command of the older interface, header included. If it is
	// brief, the goroutine keeps its CPU meanwhile.
	Write(command []byte, brief bool) error
	// Map maps the part of the device that a command's response named.
	Map(offset uint64, length int) ([]byte, error)
	// MapReadOnly is Map for a part that the kernel lets nobody write.
	MapReadOnly(offset uint64, length int) ([]byte, error)
	// Unmap releases the whole of a slice from Map.
	Unmap([]byte) error
	// Events takes over a descriptor that a command created. It closes the
	// descriptor if it fails.
	Events(fd uint32) (EventFile, error)
	// Bus returns nil for a real device.
	Bus() Bus
	// Close destroys whatever was created through the file.
	Close() error
}

// A Bus stands in for PCI Express under a simulated device, to which a doorbell
// register is plain memory. A provider brackets each write of one with these
// calls, which tell the device only where to look.
type Bus interface {
	// Begin keeps other writers out, so that no write to a shared register is lost.
	Begin()
	// End follows the write that started at the given address.
	End(register uint64)
}

// An EventFile gives one event for each Read. Read parks the goroutine until
// there is one, the deadline passes, or the file is closed.
type EventFile interface {
	io.ReadCloser
	SetReadDeadline(time.Time) error
}

// A CMFile is an open rdma_cm node. Its errors are bare errnos. It is safe for
// concurrent use.
type CMFile interface {
	// Write runs an RDMA_USER_CM_CMD_* other than GET_EVENT and MIGRATE_ID. The
	// request has no header, and Write fills in its Response field. response is
	// nil for a command that has none.
	Write(command uint32, request, response []byte) error
	// Event parks the goroutine until it has read an event, the deadline passes
	// (os.ErrDeadlineExceeded) or the file is closed (os.ErrClosed). It is for one
	// goroutine at a time.
	Event(*abi.CMEventResp) error
	// SetDeadline applies to Event, as on a net.Conn.
	SetDeadline(time.Time)
	// Close destroys the file's IDs.
	Close() error
}

// A Handle carries a Host through the public API without exporting it: a
// public type defined as Handle has no fields or methods that a user can reach.
type Handle struct{ host Host }

// NewHandle wraps h.
func NewHandle(h Host) *Handle { return &Handle{h} }

// Host unwraps h. A nil or zero Handle stands for this machine.
func (h *Handle) Host() Host {
	if h == nil || h.host == nil {
		return local{}
	}
	return h.host
}
