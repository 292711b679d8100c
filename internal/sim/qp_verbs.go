package sim

import (
	"cmp"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
)

func (c *call) createQP() error {
	if !c.has(abi.UVERBS_ATTR_CREATE_QP_PD_HANDLE) || !c.has(abi.UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE) || !c.has(abi.UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE) {
		return syscall.ENOENT // the method leaves them optional, for kinds of QP that are not modelled
	}
	q := &qp{host: c.host, element: c.value(abi.UVERBS_ATTR_CREATE_QP_USER_HANDLE)}
	var errs [5]error
	q.pd, errs[0] = lookup[*pd](c.file, c.value(abi.UVERBS_ATTR_CREATE_QP_PD_HANDLE))
	q.sq.cq, errs[1] = lookup[*cq](c.file, c.value(abi.UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE))
	q.rq.cq, errs[2] = lookup[*cq](c.file, c.value(abi.UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE))
	q.async, errs[3] = c.eventFile(abi.UVERBS_ATTR_CREATE_QP_EVENT_FD, asyncEvent, c.async)
	if c.has(abi.UVERBS_ATTR_CREATE_QP_SRQ_HANDLE) {
		q.rq.shared, errs[4] = lookup[*srq](c.file, c.value(abi.UVERBS_ATTR_CREATE_QP_SRQ_HANDLE))
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	kind := c.value(abi.UVERBS_ATTR_CREATE_QP_TYPE)
	if kind < ib.RC || kind > ib.UD || q.sq.cq.realTime || q.rq.cq.realTime {
		return syscall.EOPNOTSUPP
	}
	q.kind = uint8(kind)
	coreFlags := c.value(abi.UVERBS_ATTR_CREATE_QP_FLAGS)
	if coreFlags&^abi.IB_UVERBS_QP_CREATE_SQ_SIG_ALL != 0 {
		return syscall.EINVAL
	}
	q.signalAll = coreFlags != 0
	q.caps, _ = decode[abi.QPCap](c.input(abi.UVERBS_ATTR_CREATE_QP_CAP))
	r, err := c.qpRequest(&q.caps)
	if err != nil {
		return err
	}
	if q.caps.MaxRecvWR == 0 || q.rq.shared != nil {
		r.RQWQECount, q.caps.MaxRecvWR, q.caps.MaxRecvSGE = 0, 0, 0
	}
	if err := q.setUp(&r); err != nil {
		return err
	}
	if c.cqeVersion > 0 {
		q.userIndex = r.Uidx
	}

	q.number = newNumber(c.host.fabric, c.host.qps)
	c.host.qps[q.number] = q
	q.use(1)
	c.created(abi.UVERBS_ATTR_CREATE_QP_HANDLE, c.add(q))
	c.reply(abi.UVERBS_ATTR_CREATE_QP_RESP_CAP, abi.Bytes(&q.caps))
	c.reply(abi.UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, abi.Bytes(&q.number))
	const noStaticRegister = 1 << 31
	c.reply(driverOut, abi.Bytes(&abi.Mlx5CreateQPResp{BfregIndex: noStaticRegister}))
	return nil
}

// qpRequest returns the driver data, checked.
func (c *call) qpRequest(caps *abi.QPCap) (abi.Mlx5CreateQP, error) {
	const (
		leastData  = 48
		knownFlags = abi.MLX5_QP_FLAG_SCATTER_CQE | abi.MLX5_QP_FLAG_ALLOW_SCATTER_CQE | abi.MLX5_QP_FLAG_UAR_PAGE_INDEX
	)
	data := c.input(driverIn)
	r, clean := decode[abi.Mlx5CreateQP](data)
	badRing := func(n uint32) bool { return n > maxQueue || n&(n-1) != 0 }
	switch {
	case len(data) < leastData, !clean,
		r.Flags&^knownFlags != 0, r.Flags&abi.MLX5_QP_FLAG_UAR_PAGE_INDEX == 0, !c.ownsUAR(r.BfregIndex),
		c.cqeVersion > 0 && r.Uidx >= mask24,
		badRing(r.SQWQECount), badRing(r.RQWQECount), caps.MaxRecvWR > maxQueue, r.BufAddr%blockSize != 0,
		r.RQWQECount > 0 && (r.RQWQEShift < 4 || r.RQWQEShift > 31 || 1<<r.RQWQEShift > maxRecvWQE):
		return r, syscall.EINVAL
	case r.ECEOptions != 0:
		return r, syscall.EOPNOTSUPP
	}
	return r, nil
}

// setUp pins the rings and the record.
func (q *qp) setUp(r *abi.Mlx5CreateQP) error {
	receives := uint64(r.RQWQECount) << r.RQWQEShift
	rings, err := pin(r.BufAddr, receives+uint64(r.SQWQECount)*blockSize, false)
	if err != nil {
		return err
	}
	if q.record, err = pinRecord(r.DBAddr); err != nil {
		return err
	}
	q.uar = r.BfregIndex
	q.sq.ring = rings[receives:]
	q.rq.ring, q.rq.stride, q.rq.record = rings[:receives], 1<<r.RQWQEShift, q.record
	if r.Flags&abi.MLX5_QP_FLAG_SCATTER_CQE != 0 && q.kind != ib.UD {
		q.rq.scatter = q.rq.cq.stride / 2
		if q.signalAll || r.Flags&abi.MLX5_QP_FLAG_ALLOW_SCATTER_CQE != 0 {
			q.sq.scatter = q.sq.cq.stride / 2
		}
	}
	return nil
}

func (q *qp) use(n users) {
	q.pd.users += n
	q.sq.cq.users += n
	q.rq.cq.users += n
	if q.rq.shared != nil {
		q.rq.shared.users += n
	}
}

func (q *qp) inUse() bool { return len(q.groups) > 0 }

func (q *qp) destroy() {
	q.reset()
	for _, m := range q.groups {
		q.leave(m.gid)
	}
	q.async.forget(q.element)
	delete(q.host.qps, q.number)
	q.use(-1)
}

func (c *call) queryQP() error {
	r, err := coreRequest[abi.QueryQP](c)
	if err != nil {
		return err
	}
	q, err := lookup[*qp](c.file, uint64(r.QPHandle))
	if err != nil {
		return err
	}
	resp := q.attr
	resp.QPState, resp.CurQPState, q.known = q.state, q.state, q.state
	if q.kind == ib.UD && q.state >= ib.RTR {
		resp.PathMTU = ib.MTUCode(maxMTU)
	}
	if len(q.rq.ring) > 0 { // mlx5_ib does not know the capacities of a user's send queue
		resp.MaxRecvWR, resp.MaxRecvSGE = uint32(len(q.rq.ring)/q.rq.stride), uint32(q.rq.stride/segmentSize)
	}
	if q.signalAll {
		resp.SQSigAll = 1
	}
	c.reply(coreOut, abi.Bytes(&resp))
	return nil
}
