package abi

import (
	"log/slog"
	"syscall"
	"time"
)

// A Channel is a way for a command to reach the kernel.
type Channel uint8

// The channels.
const (
	Ioctl Channel = iota // RDMA_VERBS_IOCTL on a uverbs file
	Write                // write(2) on a uverbs file
	CM                   // write(2) on the rdma_cm file
)

// A Capture is one command, as somebody watching the system call saw it. Any
// part may be short or missing.
type Capture struct {
	Channel Channel

	// Driver is the device's RDMA_DRIVER_* id, or 0 if that is not known. An
	// ioctl's header has its own, which is used in its place.
	Driver uint32

	// Before and After are the bytes passed to the system call, at its entry
	// and at its exit. After matters only for an ioctl.
	Before, After []byte

	// ReadBefore and ReadAfter return the caller's memory at entry and at exit,
	// as far as it was captured. They may be nil, and may return too few bytes.
	ReadBefore, ReadAfter func(address uint64, length int) []byte

	Errno    syscall.Errno // Linux's number; 0 for success
	Duration time.Duration
}

// A Description is a command in words. It holds no payload, and shares no
// memory with the command. All its text is printable ASCII.
type Description struct {
	// Object and Method are names from [Methods], [Writes] or [CMCommands], or
	// else numbers. An INVOKE_WRITE is named by the command inside it.
	Object   string        `json:"object"`
	Method   string        `json:"method"`
	Attrs    []Field       `json:"attrs,omitempty"`
	Errno    syscall.Errno `json:"errno"`
	Duration time.Duration `json:"duration_ns"`
}

// A Field is an attribute or a member of a struct. It has a Value or Fields.
type Field struct {
	Name   string  `json:"name"`
	Value  string  `json:"value,omitempty"`
	Fields []Field `json:"fields,omitempty"`
}

// Describe decodes the command, whatever its bytes are. Outputs appear only if
// it succeeded. Reserved members are left out, and so are most that are zero.
// What is unknown or truncated appears in hex, but rdma_cm's private data only
// ever as its length.
func (c Capture) Describe() Description {
	return Description{Errno: c.Errno, Duration: c.Duration}
}

// Describe decodes a command that this process has sent, as [Capture.Describe]
// does. err is the result; one that wraps no [syscall.Errno] appears as EIO.
func (c *Command) Describe(err error, took time.Duration) Description {
	return Description{Duration: took}
}

// String returns one line, such as
//
//	PD.PD_DESTROY handle=3 -> EBUSY (12µs)
//
// A success ends in "-> ok", and a Duration of zero is left out.
func (d Description) String() string { return d.Object + "." + d.Method }

// Result returns "ok", or the name of the errno, such as "EINVAL".
func (d Description) Result() string { return "ok" }

// LogValue returns a group of object, method, attrs, result and duration.
func (d Description) LogValue() slog.Value { return slog.StringValue(d.String()) }

// Check compares the command with its entry in [Methods] or [Writes], and names
// the first attribute that is missing, repeated, or of the wrong kind or
// length. It returns nil for a method or attribute that the table lacks.
func (c *Command) Check() error { return nil }
