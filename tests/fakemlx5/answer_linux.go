package fakemlx5

import (
	"math/bits"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/mmio"
)

func (d *Device) answer(c *call) error {
	type method [2]uint16
	switch (method{c.Object, c.Method}) {
	case method{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_INVOKE_WRITE}:
		return d.answerWrite(c)
	case method{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_GET_CONTEXT}:
		out(c, abi.UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, uint32(4))
		out(c, abi.UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, uint64(1))
		out(c, abi.UVERBS_ATTR_UHW_OUT, d.Context)
	case method{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_QUERY_PORT}:
		out(c, abi.UVERBS_ATTR_QUERY_PORT_RESP, d.port())
	case method{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_QUERY_GID_TABLE}:
		out(c, abi.UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, d.gid())
		out(c, abi.UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, uint64(1))
	case method{abi.UVERBS_OBJECT_ASYNC_EVENT, abi.UVERBS_METHOD_ASYNC_EVENT_ALLOC}:
		fd, err := d.newChannel()
		c.created(abi.UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, fd)
		return err
	case method{abi.MLX5_IB_OBJECT_UAR, abi.MLX5_IB_METHOD_UAR_OBJ_ALLOC}:
		return d.allocUAR(c)
	case method{abi.UVERBS_OBJECT_CQ, abi.UVERBS_METHOD_CQ_CREATE}:
		d.createCQ(c)
	case method{abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_CREATE}:
		d.createQP(c)
	case method{abi.UVERBS_OBJECT_CQ, abi.UVERBS_METHOD_CQ_DESTROY}:
		// libibverbs waits until as many events have been acknowledged as this says.
		resp := abi.DestroyCQResp{}
		for _, cq := range d.cqs {
			if cq.Handle == In[uint32](&c.Command, abi.UVERBS_ATTR_DESTROY_CQ_HANDLE) {
				resp.CompEventsReported = cq.events.Load()
			}
		}
		out(c, abi.UVERBS_ATTR_DESTROY_CQ_RESP, resp)
	case method{abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_DESTROY}:
		out(c, abi.UVERBS_ATTR_DESTROY_QP_RESP, abi.DestroyQPResp{})
	case method{abi.UVERBS_OBJECT_PD, abi.UVERBS_METHOD_PD_DESTROY},
		method{abi.UVERBS_OBJECT_MR, abi.UVERBS_METHOD_MR_DESTROY},
		method{abi.MLX5_IB_OBJECT_UAR, abi.MLX5_IB_METHOD_UAR_OBJ_DESTROY}:
	default:
		return unix.EPROTONOSUPPORT
	}
	return nil
}

// answerWrite answers a command of the older interface.
func (d *Device) answerWrite(c *call) error {
	switch In[uint32](&c.Command, abi.UVERBS_ATTR_WRITE_CMD) &^ abi.IB_USER_VERBS_CMD_FLAG_EXTENDED {
	case abi.IB_USER_VERBS_CMD_QUERY_DEVICE:
		if c.wire[abi.UVERBS_ATTR_CORE_OUT] == nil {
			return unix.ENOSPC // by which libibverbs learns that this interface exists
		}
		var driver abi.Mlx5QueryDeviceResp
		driver.ResponseLength = uint32(len(abi.Bytes(&driver)))
		out(c, abi.UVERBS_ATTR_CORE_OUT, limits())
		out(c, abi.UVERBS_ATTR_UHW_OUT, driver)
	case abi.IB_USER_VERBS_CMD_ALLOC_PD:
		out(c, abi.UVERBS_ATTR_CORE_OUT, abi.AllocPDResp{PDHandle: d.newHandle()})
		out(c, abi.UVERBS_ATTR_UHW_OUT, d.handles)
	case abi.IB_USER_VERBS_CMD_REG_MR:
		d.keys++
		key := 0x7a0000c3 + d.keys<<8
		out(c, abi.UVERBS_ATTR_CORE_OUT, abi.RegMRResp{MRHandle: d.newHandle(), Lkey: key, Rkey: key})
	case abi.IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		fd, err := d.newChannel()
		out(c, abi.UVERBS_ATTR_CORE_OUT, abi.CreateCompChannelResp{FD: fd})
		return err
	case abi.IB_USER_VERBS_CMD_MODIFY_QP:
		out(c, abi.UVERBS_ATTR_CORE_OUT, abi.ExModifyQPResp{})
		out(c, abi.UVERBS_ATTR_UHW_OUT, abi.Mlx5ModifyQPResp{})
	default:
		return unix.EOPNOTSUPP
	}
	return nil
}

func (d *Device) newHandle() uint32 {
	d.handles++
	return d.handles
}

func limits() abi.ExQueryDeviceResp {
	r := abi.ExQueryDeviceResp{Base: abi.QueryDeviceResp{
		VendorID: 0x02c9, VendorPartID: 4119, PhysPortCnt: 1, MaxPkeys: 128, AtomicCap: 1,
		MaxMRSize: ^uint64(0), MaxPD: 1 << 23, MaxMR: 1 << 24, MaxCQ: 1 << 24, MaxCQE: 1<<22 - 1,
		MaxQP: 1 << 17, MaxQPWR: 1 << 15, MaxSGE: 30, MaxSGERd: 30, MaxQPRdAtom: 16, MaxQPInitRdAtom: 16,
	}}
	r.ResponseLength = uint32(len(abi.Bytes(&r)))
	return r
}

func (d *Device) port() abi.QueryPortResp {
	r := abi.QueryPortResp{
		State: 4, PhysState: 5, MaxMTU: 5, ActiveMTU: 5, ActiveWidth: 2, ActiveSpeed: 32, MaxMsgSz: 1 << 30,
		GIDTblLen: 1, PkeyTblLen: 1, LID: 1, LinkLayer: uint8(d.link),
	}
	if d.link == RoCE {
		r.LID, r.Flags = 0, abi.IB_UVERBS_QPF_GRH_REQUIRED
	}
	return r
}

func (d *Device) gid() abi.GIDEntry {
	e, addr := abi.GIDEntry{PortNum: 1}, "fe80::2:c903:0:1"
	if d.link == RoCE {
		e.GIDType, addr = 2, "::ffff:192.0.2.1" // RoCE v2
	}
	copy(abi.Bytes(&e.GID), netip.MustParseAddr(addr).AsSlice())
	return e
}

func (d *Device) allocUAR(c *call) error {
	combining := In[uint64](&c.Command, abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) == abi.MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF
	if combining && d.Context.BfRegSize == 0 {
		return unix.EOPNOTSUPP
	}
	id := 0x4000 + uint32(len(d.uars)) // apart from other handles, which then agree between libraries
	for i := range d.Context.NumUarsPerPage {
		d.uars[id+i] = &UAR{WriteCombining: combining}
	}
	c.created(abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, id)
	out(c, abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, id)
	out(c, abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, max(uint32(os.Getpagesize()), d.Context.NumUarsPerPage*uarSize))
	out(c, abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uint64(id)*uint64(os.Getpagesize()))
	return nil
}

func (d *Device) createCQ(c *call) {
	in := In[abi.Mlx5CreateCQ](&c.Command, abi.UVERBS_ATTR_UHW_IN)
	entries := 1 << bits.Len32(In[uint32](&c.Command, abi.UVERBS_ATTR_CREATE_CQ_CQE))
	cq := &CQ{
		Handle: d.newHandle(), Number: 0x3c0501 + uint32(len(d.cqs)),
		Ring: mmio.At(in.BufAddr, entries*int(in.CQESize)), Entries: uint32(entries),
		Record: mmio.At(in.DBAddr, 8), UAR: d.uars[uint32(in.UARPageIndex)],
		channel:    d.channels[In[uint32](&c.Command, abi.UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)],
		userHandle: In[uint64](&c.Command, abi.UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
	}
	d.cqs = append(d.cqs, cq)
	c.created(abi.UVERBS_ATTR_CREATE_CQ_HANDLE, cq.Handle)
	out(c, abi.UVERBS_ATTR_CREATE_CQ_RESP_CQE, cq.Entries-1)
	out(c, abi.UVERBS_ATTR_UHW_OUT, abi.Mlx5CreateCQResp{Cqn: cq.Number})
}

func (d *Device) createQP(c *call) {
	in := In[abi.Mlx5CreateQP](&c.Command, abi.UVERBS_ATTR_UHW_IN)
	receives := int(in.RQWQECount << in.RQWQEShift)
	rings := mmio.At(in.BufAddr, receives+int(in.SQWQECount)*Block)
	qp := &QP{
		Handle: d.newHandle(), Number: 0x9b1201 + uint32(len(d.qps)), Index: in.Uidx, Flags: in.Flags,
		RQ: rings[:receives], SQ: rings[receives:], Stride: 1 << in.RQWQEShift,
		Record: mmio.At(in.DBAddr, 8), UAR: d.uars[in.BfregIndex],
	}
	d.qps = append(d.qps, qp)
	c.created(abi.UVERBS_ATTR_CREATE_QP_HANDLE, qp.Handle)
	out(c, abi.UVERBS_ATTR_CREATE_QP_RESP_CAP, In[abi.QPCap](&c.Command, abi.UVERBS_ATTR_CREATE_QP_CAP))
	out(c, abi.UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp.Number)
	out(c, abi.UVERBS_ATTR_UHW_OUT, abi.Mlx5CreateQPResp{})
}
