package sim

import (
	"syscall"
	"unsafe"

	"github.com/pureverbs/pureverbs/abi"
)

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

type methodID struct{ object, method uint16 }

var (
	constant = in(8)
	flags    = in(4).upTo(8).opt()
	required = spec{kind: handle}
	optional = required.opt()
)

// methods are the native methods.
var methods = map[methodID]method{
	{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_INVOKE_WRITE}: {specs{
		abi.UVERBS_ATTR_WRITE_CMD: constant,
		coreIn:                    in(4).upTo(anyLength).opt(),
		coreOut:                   out(0).upTo(anyLength).opt(),
	}.withDriverData(), (*call).invokeWrite},
	{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_GET_CONTEXT}: {specs{
		abi.UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS: out(4).opt(),
		abi.UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT:     out(8).opt(),
	}.withDriverData(), (*call).getContext},
	{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_QUERY_PORT}: {specs{
		abi.UVERBS_ATTR_QUERY_PORT_PORT_NUM: constant,
		abi.UVERBS_ATTR_QUERY_PORT_RESP:     out(sizeOf[abi.QueryPortRespEx]()).upTo(anyLength),
	}, (*call).queryPort},
	{abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_QUERY_GID_TABLE}: {specs{
		abi.UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE:       constant,
		abi.UVERBS_ATTR_QUERY_GID_TABLE_FLAGS:            flags,
		abi.UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES:     out(0).upTo(anyLength),
		abi.UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES: out(8),
	}, (*call).queryGIDTable},
	{abi.UVERBS_OBJECT_ASYNC_EVENT, abi.UVERBS_METHOD_ASYNC_EVENT_ALLOC}: {specs{
		abi.UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE: required,
	}, (*call).allocAsyncEvents},
	{abi.MLX5_IB_OBJECT_UAR, abi.MLX5_IB_METHOD_UAR_OBJ_ALLOC}: {specs{
		abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE:      required,
		abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE:        constant,
		abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET: out(8),
		abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH: out(4),
		abi.MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID:     out(4),
	}, (*call).allocUAR},
	{abi.UVERBS_OBJECT_CQ, abi.UVERBS_METHOD_CQ_CREATE}: {specs{
		abi.UVERBS_ATTR_CREATE_CQ_HANDLE:       required,
		abi.UVERBS_ATTR_CREATE_CQ_CQE:          in(4),
		abi.UVERBS_ATTR_CREATE_CQ_USER_HANDLE:  in(8),
		abi.UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL: optional,
		abi.UVERBS_ATTR_CREATE_CQ_COMP_VECTOR:  in(4),
		abi.UVERBS_ATTR_CREATE_CQ_FLAGS:        flags,
		abi.UVERBS_ATTR_CREATE_CQ_RESP_CQE:     out(4),
		abi.UVERBS_ATTR_CREATE_CQ_EVENT_FD:     optional,
	}.withDriverData(), (*call).createCQ},
	{abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_CREATE}: {specs{
		abi.UVERBS_ATTR_CREATE_QP_HANDLE:         required,
		abi.UVERBS_ATTR_CREATE_QP_PD_HANDLE:      required,
		abi.UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE: required,
		abi.UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE: required,
		abi.UVERBS_ATTR_CREATE_QP_SRQ_HANDLE:     optional,
		abi.UVERBS_ATTR_CREATE_QP_USER_HANDLE:    in(8),
		abi.UVERBS_ATTR_CREATE_QP_CAP:            in(sizeOf[abi.QPCap]()).extensible(),
		abi.UVERBS_ATTR_CREATE_QP_TYPE:           constant,
		abi.UVERBS_ATTR_CREATE_QP_FLAGS:          flags,
		abi.UVERBS_ATTR_CREATE_QP_EVENT_FD:       optional,
		abi.UVERBS_ATTR_CREATE_QP_RESP_CAP:       out(sizeOf[abi.QPCap]()).upTo(anyLength),
		abi.UVERBS_ATTR_CREATE_QP_RESP_QP_NUM:    out(4),
	}.withDriverData(), (*call).createQP},
	{abi.UVERBS_OBJECT_SRQ, abi.UVERBS_METHOD_SRQ_CREATE}: {specs{
		abi.UVERBS_ATTR_CREATE_SRQ_HANDLE:       required,
		abi.UVERBS_ATTR_CREATE_SRQ_PD_HANDLE:    required,
		abi.UVERBS_ATTR_CREATE_SRQ_TYPE:         constant,
		abi.UVERBS_ATTR_CREATE_SRQ_USER_HANDLE:  in(8),
		abi.UVERBS_ATTR_CREATE_SRQ_MAX_WR:       in(4),
		abi.UVERBS_ATTR_CREATE_SRQ_MAX_SGE:      in(4),
		abi.UVERBS_ATTR_CREATE_SRQ_LIMIT:        in(4),
		abi.UVERBS_ATTR_CREATE_SRQ_EVENT_FD:     optional,
		abi.UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR:  out(4),
		abi.UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE: out(4),
		abi.UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM: out(4).opt(),
	}.withDriverData(), (*call).createSRQ},

	{abi.MLX5_IB_OBJECT_UAR, abi.MLX5_IB_METHOD_UAR_OBJ_DESTROY}: destroyMethod[*uar](abi.MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, 0),
	{abi.UVERBS_OBJECT_PD, abi.UVERBS_METHOD_PD_DESTROY}:         destroyMethod[*pd](abi.UVERBS_ATTR_DESTROY_PD_HANDLE, 0),
	{abi.UVERBS_OBJECT_MR, abi.UVERBS_METHOD_MR_DESTROY}:         destroyMethod[*mr](abi.UVERBS_ATTR_DESTROY_MR_HANDLE, 0),
	{abi.UVERBS_OBJECT_CQ, abi.UVERBS_METHOD_CQ_DESTROY}:         destroyMethod[*cq](abi.UVERBS_ATTR_DESTROY_CQ_HANDLE, sizeOf[abi.DestroyCQResp]()),
	{abi.UVERBS_OBJECT_QP, abi.UVERBS_METHOD_QP_DESTROY}:         destroyMethod[*qp](abi.UVERBS_ATTR_DESTROY_QP_HANDLE, sizeOf[abi.DestroyQPResp]()),
	{abi.UVERBS_OBJECT_SRQ, abi.UVERBS_METHOD_SRQ_DESTROY}:       destroyMethod[*srq](abi.UVERBS_ATTR_DESTROY_SRQ_HANDLE, sizeOf[abi.DestroySRQResp]()),
	{abi.UVERBS_OBJECT_AH, abi.UVERBS_METHOD_AH_DESTROY}:         destroyMethod[*ah](abi.UVERBS_ATTR_DESTROY_AH_HANDLE, 0),
	{abi.UVERBS_OBJECT_MW, abi.UVERBS_METHOD_MW_DESTROY}:         destroyMethod[*window](abi.UVERBS_ATTR_DESTROY_MW_HANDLE, 0),
}

// A write is a command under INVOKE_WRITE, and the least sizes of its buffers.
type write struct {
	request, response int
	run               func(*call) error
}

const extended = abi.IB_USER_VERBS_CMD_FLAG_EXTENDED

var writes = map[uint64]write{
	abi.IB_USER_VERBS_EX_CMD_QUERY_DEVICE | extended: {sizeOf[abi.ExQueryDevice](), sizeOf[abi.QueryDeviceResp]() + 8, (*call).queryDevice},
	abi.IB_USER_VERBS_EX_CMD_MODIFY_QP | extended:    {sizeOf[abi.ModifyQP](), sizeOf[abi.ExModifyQPResp](), (*call).modifyQP},

	abi.IB_USER_VERBS_CMD_ALLOC_PD:            {sizeOf[abi.AllocPD](), sizeOf[abi.AllocPDResp](), (*call).allocPD},
	abi.IB_USER_VERBS_CMD_REG_MR:              {sizeOf[abi.RegMR](), sizeOf[abi.RegMRResp](), (*call).registerMR},
	abi.IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: {sizeOf[abi.CreateCompChannel](), sizeOf[abi.CreateCompChannelResp](), (*call).createChannel},
	abi.IB_USER_VERBS_CMD_MODIFY_QP:           {sizeOf[abi.ModifyQP](), 0, (*call).modifyQP},
	abi.IB_USER_VERBS_CMD_QUERY_QP:            {sizeOf[abi.QueryQP](), sizeOf[abi.QueryQPResp](), (*call).queryQP},
	abi.IB_USER_VERBS_CMD_MODIFY_SRQ:          {sizeOf[abi.ModifySRQ](), 0, (*call).modifySRQ},
	abi.IB_USER_VERBS_CMD_QUERY_SRQ:           {sizeOf[abi.QuerySRQ](), sizeOf[abi.QuerySRQResp](), (*call).querySRQ},
	abi.IB_USER_VERBS_CMD_CREATE_AH:           {sizeOf[abi.CreateAH](), sizeOf[abi.CreateAHResp](), (*call).createAH},
	abi.IB_USER_VERBS_CMD_ATTACH_MCAST:        {sizeOf[abi.AttachMcast](), 0, (*call).attach},
	abi.IB_USER_VERBS_CMD_DETACH_MCAST:        {sizeOf[abi.DetachMcast](), 0, (*call).detach},
	abi.IB_USER_VERBS_CMD_ALLOC_MW:            {sizeOf[abi.AllocMW](), sizeOf[abi.AllocMWResp](), (*call).allocMW},
}

func (c *call) invokeWrite() error {
	w, ok := writes[c.value(abi.UVERBS_ATTR_WRITE_CMD)]
	if !ok {
		return syscall.EOPNOTSUPP
	}
	if len(c.input(coreIn)) < w.request || c.room(coreOut) < w.response {
		return syscall.ENOSPC
	}
	return w.run(c)
}

// coreRequest returns the request of a write command.
func coreRequest[T any](c *call) (T, error) {
	r, clean := decode[T](c.input(coreIn))
	if !clean {
		return r, syscall.EOPNOTSUPP
	}
	return r, nil
}
