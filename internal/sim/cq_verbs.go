package sim

import (
	"math/bits"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
)

func (c *call) createCQ() (err error) {
	const knownFlags = abi.MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | abi.MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX |
		abi.MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS
	const knownCoreFlags = abi.IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | abi.IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN
	r, _ := decode[abi.Mlx5CreateCQ](c.input(driverIn))
	size, coreFlags := c.value(abi.UVERBS_ATTR_CREATE_CQ_CQE), c.value(abi.UVERBS_ATTR_CREATE_CQ_FLAGS)
	switch {
	case c.value(abi.UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) >= compVectors, coreFlags&^knownCoreFlags != 0, size >= maxCQEs,
		r.Flags&^knownFlags != 0, r.CQESize != cqeSize && r.CQESize != 2*cqeSize, r.Reserved0 != 0, r.Reserved1 != 0,
		r.Flags&abi.MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX == 0, !c.ownsUAR(uint32(r.UARPageIndex)), r.BufAddr%cqeSize != 0:
		return syscall.EINVAL
	case coreFlags&abi.IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN != 0, r.CQECompEn == 1, r.Flags&abi.MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD != 0:
		return syscall.EOPNOTSUPP
	case c.room(driverOut) < 4:
		return syscall.EFAULT
	}
	q := &cq{
		host: c.host, element: c.value(abi.UVERBS_ATTR_CREATE_CQ_USER_HANDLE), uar: uint32(r.UARPageIndex),
		entries: 1 << bits.Len64(size), stride: int(r.CQESize), realTime: r.Flags&abi.MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS != 0,
	}
	if q.channel, err = c.eventFile(abi.UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, channelEvent, nil); err != nil {
		return err
	}
	if q.async, err = c.eventFile(abi.UVERBS_ATTR_CREATE_CQ_EVENT_FD, asyncEvent, c.async); err != nil {
		return err
	}
	if q.ring, err = pin(r.BufAddr, uint64(q.entries)*uint64(q.stride), true); err != nil {
		return err
	}
	if q.record, err = pinRecord(r.DBAddr); err != nil {
		return err
	}
	q.number = newNumber(c.host.fabric, c.host.cqs)
	c.host.cqs[q.number] = q
	c.created(abi.UVERBS_ATTR_CREATE_CQ_HANDLE, c.add(q))
	c.reply(abi.UVERBS_ATTR_CREATE_CQ_RESP_CQE, abi.Bytes(new(q.entries-1)))
	c.reply(driverOut, abi.Bytes(&abi.Mlx5CreateCQResp{Cqn: q.number}))
	return nil
}

func (c *cq) destroy() {
	delete(c.host.cqs, c.number)
	c.channel.forget(c.element)
	c.async.forget(c.element)
}
