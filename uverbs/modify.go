package uverbs

import (
	"errors"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/ib"
)

// Modify sets the attributes in mask: one of the steps that [QP.Connect] takes.
// Besides AttrState, the steps need:
//
//	to Init  Access, Port, PKeyIndex
//	to RTR   Path, MTU, DestQPN, RecvPSN, PeerReadDepth, RNRTimer
//	to RTS   SendPSN, ReadDepth, AckTimeout, Retries, RNRRetries
//
// UC leaves out the depths, timers and retries. UD needs Port, PKeyIndex and QKey to
// Init, and SendPSN to RTS. After a failed send, a card leaves either in SQE: call
// [QP.Query], and then move it back to RTS. A DC initiator needs Port and PKeyIndex to Init, MTU
// and optionally Path to RTR, and the same as RC to RTS. SRD is like UD, and may have RNRRetries to RTS.
//
// A transition that does not exist fails with [ErrQPState]. A missing or stray
// attribute fails with [ErrInvalid], and is named. Moving to Error flushes every
// request. On RoCE, moving to RTR looks up the peer, which can take a second.
//
// On iWARP only the moves to Init and to Error exist. The others match errors.ErrUnsupported.
func (qp *QP) Modify(attr QPAttr, mask QPMask) error {
	return qp.do("modify QP", func() error { return qp.modify(&attr, mask) })
}

// Reset returns the QP to the Reset state, from any other, to be connected anew
// with a new Endpoint. Its requests end as at Close. It is safe while other
// goroutines post to the QP or poll its CQs. On iWARP the error matches errors.ErrUnsupported.
func (qp *QP) Reset() error {
	return qp.do("reset QP", qp.reset)
}

func (qp *QP) reset() error { return qp.modify(&QPAttr{State: StateReset}, AttrState) }

// Query returns the QP's attributes as the device has them, which is not always as they
// were set. mlx5 keeps each read depth as a power of two, so it rounds them up, and
// gives 1 where none was set, as in Reset and on UC. On RoCE its driver writes the
// service level to one field and reads it from another, so Path.SL may come back as 0.
// On iWARP only the state, port, access, MTU and read depths are set.
func (qp *QP) Query() (attr QPAttr, err error) {
	err = qp.do("query QP", func() (err error) {
		attr, err = qp.query()
		return err
	})
	return attr, err
}

// query is queryKernel, and takes note of the state.
func (qp *QP) query() (QPAttr, error) {
	attr, err := qp.queryKernel()
	if err != nil {
		return QPAttr{}, err
	}
	qp.state = attr.State
	if attr.State == StateError {
		qp.ctx.driver.InError(qp.driver)
		qp.watch.Failed(Flushed)
	}
	return attr, nil
}

func (qp *QP) queryKernel() (QPAttr, error) {
	request := abi.QueryQP{QPHandle: qp.handle, AttrMask: uint32(knownAttrs)}
	if qp.ctx.provider.OnlyDatagrams {
		request.AttrMask = uint32(datagramAttrs)
	}
	var resp abi.QueryQPResp
	err := qp.ctx.file.Ioctl(qp.ctx.NewWrite(abi.IB_USER_VERBS_CMD_QUERY_QP, abi.Bytes(&request), abi.Bytes(&resp)))
	if err != nil {
		return QPAttr{}, err
	}
	attr := decodeAttr(&resp)
	if qp.ctx.provider.KernelConnects {
		return qp.correct(attr), nil
	}
	return attr, nil
}

func (qp *QP) modify(attr *QPAttr, mask QPMask) error {
	if qp.isConnectedNote(mask) {
		qp.noteConnected(attr)
		return nil
	}
	request, err := qp.ctx.encodeAttr(attr, mask)
	if err != nil {
		return err
	}
	to, err := qp.checkTransition(attr, mask)
	if err != nil {
		return qp.explain(err, attr, mask)
	}

	send, recv := qp.driver.Queues()
	if mask&AttrPort != 0 && qp.opts.Type.datagrams() {
		mtu, err := qp.portMTU(attr.Port)
		if err != nil {
			return err
		}
		send.MTU.Store(uint32(mtu))
	}
	if to == StateReset {
		send.Gate.Stop()
		defer send.Gate.Resume()
		recv.Gate.Stop()
		defer recv.Gate.Resume()
		qp.recall()
	}
	if to == StateRTR { // an event from before a reset may have come late
		qp.lastReceive.Store(false)
	}
	if err := qp.send(&request, to); err != nil {
		qp.resume()
		return qp.explain(err, attr, mask)
	}
	if to == StateReset {
		qp.purge()
		qp.driver.Rewind()
		qp.local, qp.probed = nil, false
		qp.ece = eceTerms{offered: qp.ece.offered}
		qp.lastReceive.Store(false)
		qp.watch.reset()
		qp.returnDropped()
		driver.Posting() // as after its creation
	}
	if to == StateError {
		qp.watch.note(errMovedToError, blameProgram)
	}
	if mask&AttrPort != 0 {
		qp.port = attr.Port
	}
	if mask&AttrQKey != 0 {
		qp.qkey = attr.QKey
	}
	qp.state = to
	send.Accept(to >= StateRTS)
	// A raw packet QP's ring is live in Init, when it must not yet take a frame.
	recv.Accept(to >= StateRTR || to == StateInit && qp.opts.Type != RawPacket)
	return nil
}

// command changes the kernel's QP, with none of modify's bookkeeping.
func (qp *QP) command(attr *QPAttr, mask QPMask) error {
	request, err := qp.ctx.encodeAttr(attr, mask)
	if err != nil {
		return err
	}
	return qp.send(&request, attr.State)
}

// send runs a request that leaves the QP in a state.
func (qp *QP) send(request *abi.ModifyQP, to QPState) error {
	c := qp.ctx
	request.QPHandle = qp.handle
	if to == StateRTR && qp.ece.options != 0 {
		return qp.sendWithECE(request)
	}
	return qp.driver.Modify(uint8(to), func(in, out []byte) error {
		return c.file.Ioctl(c.NewWrite(abi.IB_USER_VERBS_CMD_MODIFY_QP, abi.Bytes(request), nil).DriverData(in, out))
	})
}

// portMTU returns a port's longest datagram. For the port of the QP's Endpoint, that is known already.
func (qp *QP) portMTU(port int) (int, error) {
	if qp.local != nil && qp.local.port == port {
		return qp.local.portMTU, nil
	}
	attr, err := qp.ctx.queryPort(port)
	return qp.ctx.longestDatagram(attr), err
}

// checkTransition applies the kernel's rules, to which its own answer is only
// EINVAL. It returns the state that the QP would be left in.
func (qp *QP) checkTransition(attr *QPAttr, mask QPMask) (QPState, error) {
	from, to := qp.state, qp.state
	if mask&AttrState != 0 {
		to = attr.State
	}
	if err := qp.checkByHand(to); err != nil {
		return 0, err
	}
	required, optional, ok := ib.Transition(qp.qpType, uint8(from), uint8(to))
	if !ok {
		return 0, cause.Newf(ErrQPState,
			"a QP cannot go from %v to %v: the order is Reset, Init, RTR, RTS, and Reset starts over", from, to)
	}
	missing := QPMask(required) &^ mask
	if missing != 0 {
		return 0, cause.Newf(ErrInvalid, "going from %v to %v also needs %v", from, to, missing)
	}
	stray := mask &^ (QPMask(required|optional|ib.State) & knownAttrs)
	if stray != 0 {
		return 0, cause.Newf(ErrInvalid, "going from %v to %v does not take %v", from, to, stray)
	}
	return to, nil
}

// explain finds the cause of a refused modify.
func (qp *QP) explain(err error, attr *QPAttr, mask QPMask) error {
	if _, queryErr := qp.query(); queryErr == nil { // the QP may have failed meanwhile
		if _, err := qp.checkTransition(attr, mask); err != nil {
			return err
		}
	}
	if mask&AttrPath != 0 {
		return qp.ctx.explainPath(err, &attr.Path)
	}
	if mask&AttrPKeyIndex != 0 {
		return hint(err, syscall.EINVAL, "PKeyIndex may be beyond the port's table")
	}
	return err
}

// explainPath finds why the kernel refused a path.
func (c *Context) explainPath(err error, p *Path) error {
	port, portErr := c.activePort(p.Port)
	if portErr != nil {
		return portErr
	}
	if errors.Is(err, syscall.EINVAL) && !c.provider.IgnoresRate && !knownRate(p.RateCode) {
		return cause.Newf(errors.Join(ErrInvalid, err),
			"the driver knows no rate with RateCode %d: use 0 for no limit, or an enum ibv_rate from 2 to %d",
			p.RateCode, lastRateCode)
	}
	if p.GID == (GID{}) {
		if port.NeedsGID {
			return errNoPeerGID
		}
		return err
	}
	own, gidErr := c.sourceGID(p)
	switch {
	case gidErr != nil:
		return gidErr
	case errors.Is(err, syscall.ETIMEDOUT), errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return cause.Newf(err, "%v: %v cannot be reached from %v; check the route with ping", err, p.GID.Addr(),
			own.GID.Addr())
	}
	return hint(err, syscall.EINVAL, "check that Path.Port is the QP's port, and that there is a route to the peer")
}

// lastRateCode is 600 Gb/s, the last that Linux 6.1 knows. Later kernels know a few more.
const lastRateCode = 22

func knownRate(code uint8) bool { return code != 1 && code <= lastRateCode }

var errNoPeerGID = cause.New(ErrInvalid,
	"the peer has no GID, and this port needs one; a stock tool sends its GID only when given an index")

// sourceGID returns the entry that a path starts from, if it can reach the peer's.
func (c *Context) sourceGID(p *Path) (GIDEntry, error) {
	entries, err := c.sources(p.Port)
	if err != nil {
		return GIDEntry{}, err
	}
	own, err := chooseSource(entries, &p.GIDIndex)
	if err == nil && own.Type == GIDRoCEv2 && own.GID.Addr().Is4() != p.GID.Addr().Is4() {
		err = cause.Newf(ErrInvalid, "our GID %v (index %d) and the peer's %v are not both IPv4 or both IPv6; "+
			"choose another GID index at one end",
			own.GID, own.Index, p.GID)
	}
	return own.GIDEntry, err
}
