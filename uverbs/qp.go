package uverbs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/ib"
	"github.com/pureverbs/pureverbs/provider/mlx5"
	"github.com/pureverbs/pureverbs/provider/rxe"
)

// QPOptions describe a queue pair. Only SendCQ is required. The capacities are
// minimums: see [QP.Caps] for what the device gave.
type QPOptions struct {
	SendCQ *CQ
	RecvCQ *CQ // nil means SendCQ

	SendDepth, RecvDepth int // requests that can be outstanding; 0 means 64
	SendSGEs, RecvSGEs   int // Bufs in one request; 0 means 1
	Inline               int // bytes of inline data in one request

	// SignalAll makes every send request Signaled.
	SignalAll bool
	// ScatterToCQE says when small payloads may arrive inside their completion.
	ScatterToCQE Scatter

	// The rest shapes the QP's [Endpoint].

	Port     int  // 0 means the first that is active
	GIDIndex *int // nil means the GID that reaches furthest: RoCE v2, routable, IPv4
	MTU      int  // the most to use: 256, 512, 1024, 2048 or 4096; 0 means the port's
}

// A Scatter is a choice about scatter to CQE, also called inline receive. mlx5
// can put up to 32 bytes in the completion itself, which saves a write over the
// bus. Poll then copies them to the Bufs. If their MR has been closed, the
// completion fails with [LocalProtection] instead, and the QP goes on. Other
// devices ignore the choice.
type Scatter uint8

// The choices for scatter to CQE.
const (
	// ScatterDefault uses it for receives, and for reads and atomics on a QP with
	// SignalAll, unless the environment has MLX5_SCATTER_TO_CQE=0.
	ScatterDefault Scatter = driver.ScatterDefault
	// ScatterOff never uses it.
	ScatterOff Scatter = driver.ScatterOff
	// ScatterAll uses it for reads and atomics without SignalAll too, whatever the
	// environment says. Signal every small one: its bytes come with its completion.
	ScatterAll Scatter = driver.ScatterAll
)

// QPCaps are the capacities of a QP, as in [QPOptions].
type QPCaps struct {
	SendDepth, RecvDepth int
	SendSGEs, RecvSGEs   int
	Inline               int
}

// A QP is a reliable connected queue pair. Its methods are safe for concurrent
// use; those of its two queues are not.
type QP struct {
	sq SendQueue
	rq RecvQueue

	object
	pd     *PD
	driver driver.QP
	number uint32
	qpType uint8
	caps   QPCaps
	opts   QPOptions
	cqs    []*CQ // without repeats

	// Guarded by object.mu.
	state QPState // as last set or queried: a failure moves the device's on
	local *local  // what Endpoint chose; nil after a reset
}

// CreateQP creates a queue pair in the Reset state. A capacity that the device
// cannot give fails with [ErrLimit].
func (pd *PD) CreateQP(opts QPOptions) (*QP, error) {
	const op = "create QP"
	c := pd.ctx
	if opts.SendCQ == nil {
		return nil, c.fail(op, cause.New(ErrInvalid, "SendCQ is nil: create one with CreateCQ"))
	}
	opts.RecvCQ = cmp.Or(opts.RecvCQ, opts.SendCQ)
	if opts.GIDIndex != nil {
		opts.GIDIndex = new(*opts.GIDIndex)
	}
	qp := &QP{object: object{kind: "QP"}, pd: pd, qpType: ib.RC, opts: opts, cqs: slices.Compact([]*CQ{opts.SendCQ, opts.RecvCQ})}
	err := c.create(op, &qp.object, qp, []*object{&pd.object, &opts.SendCQ.object, &opts.RecvCQ.object}, func() error {
		if err := c.checkQP(&opts); err != nil {
			return err
		}
		return qp.build()
	})
	if err != nil {
		return nil, err
	}
	return qp, nil
}

func (c *Context) checkQP(opts *QPOptions) error {
	if opts.Port != 0 {
		if err := c.checkPort(opts.Port); err != nil {
			return err
		}
	}
	if opts.MTU != 0 {
		if err := checkMTU(opts.MTU); err != nil {
			return err
		}
	}
	if opts.ScatterToCQE > ScatterAll {
		return cause.Newf(ErrInvalid, "ScatterToCQE is %d: use ScatterDefault, ScatterOff or ScatterAll", opts.ScatterToCQE)
	}
	l := &c.limits
	return checkBounds(
		bound{"SendDepth", opts.SendDepth, l.MaxQPDepth}, bound{"RecvDepth", opts.RecvDepth, l.MaxQPDepth},
		bound{"SendSGEs", opts.SendSGEs, l.MaxSGEs}, bound{"RecvSGEs", opts.RecvSGEs, l.MaxSGEs},
		bound{"Inline", opts.Inline, c.driver.MaxInline()})
}

func (qp *QP) build() (err error) {
	c, opts := qp.ctx, &qp.opts
	spec := driver.QPSpec{
		PD: qp.pd.number, SendCQ: opts.SendCQ.driver, RecvCQ: opts.RecvCQ.driver, SignalAll: opts.SignalAll, Scatter: uint8(opts.ScatterToCQE),
		Caps: driver.Caps{
			SendDepth: uint32(cmp.Or(opts.SendDepth, 64)), RecvDepth: uint32(cmp.Or(opts.RecvDepth, 64)),
			SendSGEs: uint32(cmp.Or(opts.SendSGEs, 1)), RecvSGEs: uint32(cmp.Or(opts.RecvSGEs, 1)), Inline: uint32(opts.Inline),
		},
	}
	created := false
	qp.driver, err = c.driver.CreateQP(&spec, func(in, out []byte) error {
		create := c.command(abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_CREATE).
			Handle(abi.UVERBS_ATTR_CREATE_QP_HANDLE, 0).
			Handle(abi.UVERBS_ATTR_CREATE_QP_PD_HANDLE, qp.pd.handle).
			Handle(abi.UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, opts.SendCQ.handle).
			Handle(abi.UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, opts.RecvCQ.handle).
			Const(abi.UVERBS_ATTR_CREATE_QP_TYPE, uint64(qp.qpType)).
			In(abi.UVERBS_ATTR_CREATE_QP_USER_HANDLE, abi.Bytes(&qp.id)).
			In(abi.UVERBS_ATTR_CREATE_QP_CAP, abi.Bytes(&spec.Caps)).
			Handle(abi.UVERBS_ATTR_CREATE_QP_EVENT_FD, c.eventsFD).
			Out(abi.UVERBS_ATTR_CREATE_QP_RESP_CAP, abi.Bytes(&spec.Caps)).
			Out(abi.UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, abi.Bytes(&spec.QPN)).
			DriverData(in, out)
		if opts.SignalAll {
			create.In(abi.UVERBS_ATTR_CREATE_QP_FLAGS, abi.Bytes(new(uint32(abi.IB_UVERBS_QP_CREATE_SQ_SIG_ALL))))
		}
		err := c.file.Ioctl(create)
		created, qp.handle, spec.Handle = err == nil, create.Created(), create.Created()
		return hint(err, syscall.ENOMEM, "ask for smaller queues, or see ulimit -l")
	})
	if err != nil {
		if created {
			err = errors.Join(err, qp.destroyQP(nil, nil))
		}
		return err
	}
	got := spec.Caps
	qp.number = spec.QPN
	qp.caps = QPCaps{int(got.SendDepth), int(got.RecvDepth), int(got.SendSGEs), int(got.RecvSGEs), int(got.Inline)}
	qp.sq.mlx5, _ = qp.driver.(*mlx5.QP)
	qp.sq.rxe, _ = qp.driver.(*rxe.QP)
	qp.rq = RecvQueue(qp.sq)
	return nil
}

// SQ returns the send queue.
func (qp *QP) SQ() *SendQueue { return &qp.sq }

// RQ returns the receive queue.
func (qp *QP) RQ() *RecvQueue { return &qp.rq }

// PD returns the protection domain that qp is in.
func (qp *QP) PD() *PD { return qp.pd }

// QPN returns the QP's number, by which peers and completions name it.
func (qp *QP) QPN() uint32 { return qp.number }

// Caps returns the capacities that the QP has, which may be more than was asked
// for.
func (qp *QP) Caps() QPCaps { return qp.caps }

// String names the QP.
func (qp *QP) String() string { return fmt.Sprintf("QP %d", qp.number) }

// Close destroys the QP. Its requests end with no completions, those not yet
// polled are dropped, and its Bufs are the caller's again. Other QPs on its CQs
// are not disturbed.
func (qp *QP) Close() error { return qp.close() }

func (qp *QP) release(force bool) error {
	send, recv := qp.driver.Queues()
	send.Gate.Stop()
	recv.Gate.Stop()
	err := qp.driver.Destroy(qp.destroyQP)
	if err != nil && !force {
		recv.Gate.Resume()
		send.Gate.Resume()
		return err
	}
	qp.purge()
	recv.Gate.Shut(ErrClosed)
	send.Gate.Shut(ErrClosed)
	qp.driver.Free()
	return err
}

func (qp *QP) destroyQP(_, _ []byte) error {
	return qp.destroyKernel(abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_DESTROY, abi.Bytes(new(abi.DestroyQPResp)))
}

// purge drops the QP's completions from its CQs. Once it returns, no poll looks
// at the QP.
func (qp *QP) purge() {
	for _, cq := range qp.cqs {
		g := cq.driver.Gate()
		g.Stop()
		qp.driver.Purge(cq.driver)
		g.Resume()
	}
}
