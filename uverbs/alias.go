package uverbs

import "github.com/pureverbs/pureverbs/provider"

type (
	// A Buf is a range of registered memory, from [MR.Slice]: what verbs calls an
	// SGE. The zero Buf is empty. A posted Buf is on loan to the device until its
	// request is known to be complete. Its methods are Bytes, Len, Slice and Remote:
	// see [provider.Buf].
	Buf = provider.Buf
	// A Remote is an address and a key in a peer's memory, from [MR.Remote]. Send
	// the peer its Addr and Key. Its method Add moves it by an offset: see [provider.Remote].
	Remote = provider.Remote
	// A Dest is where a datagram goes, from [AH.Dest].
	Dest = provider.Dest
	// A SendWR is a request for [SendQueue.Post]. See [provider.SendWR] for its
	// fields.
	SendWR = provider.SendWR
	// SendFlags are the options of a request on a send queue.
	SendFlags = provider.SendFlags
	// An Opcode is the operation of a request or a completion.
	Opcode = provider.Opcode
	// A WC is a work completion. Check its Err method first. ID is the request's, and
	// Len counts the bytes received. See [provider.WC] for the other fields.
	WC = provider.WC
	// WCFlags describe a completion.
	WCFlags = provider.WCFlags
	// A Status is the outcome of a request. Any but Success serves as an error,
	// whose text gives the usual cause.
	Status = provider.Status
)

// The operations of requests and completions.
const (
	OpSend           = provider.OpSend
	OpSendImm        = provider.OpSendImm
	OpSendInvalidate = provider.OpSendInvalidate
	OpBind           = provider.OpBind       // of a memory window
	OpInvalidate     = provider.OpInvalidate // likewise
	OpWrite          = provider.OpWrite
	OpWriteImm       = provider.OpWriteImm
	OpRead           = provider.OpRead
	OpCompareSwap    = provider.OpCompareSwap
	OpFetchAdd       = provider.OpFetchAdd
	OpRecv           = provider.OpRecv      // a send arrived
	OpRecvWrite      = provider.OpRecvWrite // a write with immediate data arrived
)

// The flags of a request.
const (
	Fence     = provider.Fence     // wait for earlier reads and atomics
	Signaled  = provider.Signaled  // give a completion on success too
	Solicited = provider.Solicited // wake a peer's CQ that has SolicitedOnly
)

// The flags of a completion.
const (
	Received    = provider.Received    // it is from a receive queue
	HasImm      = provider.HasImm      // Imm is set
	Invalidated = provider.Invalidated // the sender has revoked our window whose key is in Imm
	HasHeader   = provider.HasHeader   // a datagram's network header leads its receive
)

// The outcomes of a request.
const (
	Success          = provider.Success
	LocalLength      = provider.LocalLength
	LocalOperation   = provider.LocalOperation
	LocalProtection  = provider.LocalProtection
	Flushed          = provider.Flushed
	BindFailed       = provider.BindFailed
	BadResponse      = provider.BadResponse
	LocalAccess      = provider.LocalAccess
	RemoteInvalid    = provider.RemoteInvalid
	RemoteAccess     = provider.RemoteAccess
	RemoteOperation  = provider.RemoteOperation
	RetryExceeded    = provider.RetryExceeded
	RNRRetryExceeded = provider.RNRRetryExceeded
	RemoteAborted    = provider.RemoteAborted
	Fatal            = provider.Fatal
	ResponseTimeout  = provider.ResponseTimeout
	General          = provider.General
)

// The errors of post and poll. A refused request leaves its queue as it was.
var (
	ErrClosed        = provider.ErrClosed        // the object, or a Buf's MR, is closed
	ErrQueueFull     = provider.ErrQueueFull     // poll completions and try again
	ErrUnsignaled    = provider.ErrUnsignaled    // the send queue could never drain; signal this request
	ErrTooManySGEs   = provider.ErrTooManySGEs   // more Bufs than the QP takes
	ErrInlineTooLong = provider.ErrInlineTooLong // more inline data than the QP takes
	ErrTooLong       = provider.ErrTooLong       // 2 GiB or more; for a datagram, more than the MTU
	ErrMisaligned    = provider.ErrMisaligned    // an atomic's address is not a multiple of 8
	ErrQPState       = provider.ErrQPState       // the QP's state does not allow the call
	ErrBadRequest    = provider.ErrBadRequest    // the request's fields contradict each other
	ErrOutOfRange    = provider.ErrOutOfRange    // a Buf came from Slice with bad bounds
	ErrWrongPD       = provider.ErrWrongPD       // a Buf's MR is in another PD
	ErrReadOnly      = provider.ErrReadOnly      // a Buf to be filled lacks LocalWrite
	ErrOverrun       = provider.ErrOverrun       // the CQ was too small, and lost completions
	ErrRemoved       = provider.ErrRemoved       // the device is gone; see [Context]
)
