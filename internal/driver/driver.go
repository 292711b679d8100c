// Package driver is the contract between package uverbs and the providers: the
// control path as interfaces, and the bookkeeping that every work queue needs.
//
// The data path is not behind an interface, because a slice passed through one
// escapes to the heap. Package uverbs calls the providers' concrete types.
package driver

import (
	"syscall"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/gate"
	"github.com/pureverbs/pureverbs/internal/region"
)

// ErrLimit is uverbs.ErrLimit.
var ErrLimit = cause.New(syscall.EINVAL, "beyond a device limit")

// A Command runs a kernel command whose common part package uverbs has
// prepared, with the provider's driver data added. Either buffer may be nil.
type Command func(in, out []byte) error

// A Device is a provider's part of an open context. It is safe for concurrent
// use.
type Device interface {
	// CreateCQ runs create. If that succeeds and CreateCQ still fails, the
	// caller destroys the kernel's CQ.
	CreateCQ(spec *CQSpec, create Command) (CQ, error)
	// CreateQP is like CreateCQ.
	CreateQP(spec *QPSpec, create Command) (QP, error)
	// MaxInline is the most inline data that a QP can take. No query gives it.
	MaxInline() int
	// Reply returns room for the driver's answer to the command that allocates a
	// PD, or queries the device. We have no use for either answer.
	Reply(command uint32) []byte
	// AddRegion tells the provider of a new MR.
	AddRegion(*region.Region)
	// RemoveRegion returns once no poll can write to a region that is closed.
	RemoveRegion(*region.Region)
	// Free releases what the provider holds, after every CQ and QP is freed.
	Free()
}

// A CQSpec describes a CQ that is being created.
type CQSpec struct {
	Size   uint32 // what to ask the kernel for; the provider sets what the CQ holds
	Handle uint32 // set by the Command
}

// A CQ is a provider's part of a completion queue.
type CQ interface {
	// Gate guards the CQ's memory. Arm needs the caller to be inside it.
	Gate() *gate.Gate
	// Arm asks for one event, at the next completion or the next solicited one.
	Arm(solicitedOnly bool) error
	// Notified tells the provider that an event has been read.
	Notified()
	// Free releases the memory, after the gate is shut.
	Free()
}

// Caps are the capacities of a QP, laid out as abi.QPCap.
type Caps struct {
	SendDepth, RecvDepth, SendSGEs, RecvSGEs, Inline uint32
}

// The choices for scatter to CQE, as uverbs.Scatter describes them.
const (
	ScatterDefault = iota
	ScatterOff
	ScatterAll
)

// A QPSpec describes a QP that is being created.
type QPSpec struct {
	PD             uint32 // the PD's number in package region
	SendCQ, RecvCQ CQ
	SignalAll      bool
	Scatter        uint8
	Caps           Caps   // asked for; then what the kernel answered; the provider sets the final ones
	Handle, QPN    uint32 // set by the Command
}

// A QP is a provider's part of a queue pair. Its methods are called one at a
// time.
type QP interface {
	// Queues returns the bookkeeping of the two work queues.
	Queues() (send, recv *Queue)
	// Modify runs a command that leaves the QP in the given state.
	Modify(state uint8, modify Command) error
	// Destroy runs the command that destroys the QP.
	Destroy(destroy Command) error
	// Purge drops the QP's completions from one of its CQs, after a reset or
	// Destroy. The gates of that CQ and of both work queues are stopped.
	Purge(CQ)
	// Rewind empties the work queues, after a reset and Purge.
	Rewind()
	// Free releases the memory, after Destroy and Purge.
	Free()
}
