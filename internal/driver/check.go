package driver

import (
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/provider"
)

var (
	errOpcode     = cause.New(provider.ErrBadRequest, "malformed work request: Op is not an operation for a send queue")
	errFlags      = cause.New(provider.ErrBadRequest, "malformed work request: unknown flags")
	errInlineBufs = cause.New(provider.ErrBadRequest, "malformed work request: give Inline or Bufs, not both")
	errInlineOp   = cause.New(provider.ErrBadRequest, "malformed work request: only a send or a write can carry inline data")
	errAtomicBuf  = cause.New(provider.ErrBadRequest, "malformed work request: an atomic takes one Buf of exactly 8 bytes")
	errMRClosed   = cause.New(provider.ErrClosed, "the Buf's MR is closed")
)

// KnownFlags is every valid bit of provider.SendFlags.
const KnownFlags = provider.Fence | provider.Signaled | provider.Solicited

// CheckSend says why wr cannot go on the send queue q, or returns the length of
// its data.
func (q *Queue) CheckSend(wr *provider.SendWR) (uint32, error) {
	fills := false
	switch wr.Op {
	case provider.OpSend, provider.OpSendImm, provider.OpWrite, provider.OpWriteImm:
	case provider.OpRead, provider.OpCompareSwap, provider.OpFetchAdd:
		fills = true
	default:
		return 0, errOpcode
	}
	length, err := q.checkBufs(wr.Bufs, fills)
	if err != nil {
		return 0, err
	}
	if len(wr.Inline) > 0 {
		switch {
		case fills:
			return 0, errInlineOp
		case len(wr.Bufs) > 0:
			return 0, errInlineBufs
		case len(wr.Inline) > int(q.MaxInline):
			return 0, q.errInline
		}
		length = uint32(len(wr.Inline))
	}
	if wr.Op == provider.OpCompareSwap || wr.Op == provider.OpFetchAdd {
		if len(wr.Bufs) != 1 || length != 8 {
			return 0, errAtomicBuf
		}
		if wr.Remote.Addr%8 != 0 {
			return 0, provider.ErrMisaligned
		}
	}
	switch {
	case wr.Flags&^KnownFlags != 0:
		return 0, errFlags
	case q.Clear(), q.LookAhead(wr.Flags):
		return length, nil
	case q.Jams(wr.Flags|q.Always) && q.Room():
		return 0, provider.ErrUnsignaled
	}
	return 0, q.noRoom()
}

// CheckRecv says why bufs cannot go on the receive queue q, or returns their
// length.
func (q *Queue) CheckRecv(bufs []provider.Buf) (uint32, error) {
	length, err := q.checkBufs(bufs, true)
	if err == nil && !q.Clear() && !q.LookAhead(provider.Signaled) {
		err = q.noRoom()
	}
	return length, err
}

func (q *Queue) noRoom() error {
	if q.limit.Load() == 0 {
		return q.errState
	}
	return provider.ErrQueueFull
}

func (q *Queue) checkBufs(bufs []provider.Buf, fills bool) (uint32, error) {
	if len(bufs) > int(q.MaxSGEs) {
		return 0, q.errSGEs
	}
	var length uint64
	for _, b := range bufs {
		s := region.Span(b)
		switch r := s.Region(); {
		case s.Len() == 0, r.Writable(q.PD), !fills && r.Readable(q.PD):
			length += uint64(s.Len())
		case s.OutOfRange():
			return 0, provider.ErrOutOfRange
		case r.Readable(q.PD):
			return 0, provider.ErrReadOnly
		case r.Closed():
			return 0, errMRClosed
		default:
			return 0, provider.ErrWrongPD
		}
	}
	if length > region.MaxSpan {
		return 0, provider.ErrTooLong
	}
	return uint32(length), nil
}
