package libverbs

/*
#include <endian.h>
#include <infiniband/verbs.h>

// A request is an ibv_send_wr with no pointers or unions, for Go to fill.
struct request {
	uint64_t id, remote, compare_add, swap;
	uint32_t opcode, flags, imm, rkey, sges;
};

// post_send posts the requests as one chain. Their SGEs follow each other in list.
static int post_send(struct ibv_qp *qp, struct request *r, int count, struct ibv_sge *list) {
	struct ibv_send_wr chain[count], *bad;
	for (int i = 0; i < count; list += r->sges, r++, i++) {
		struct ibv_send_wr *wr = &chain[i];
		*wr = (struct ibv_send_wr){
			.wr_id = r->id, .next = i + 1 < count ? wr + 1 : NULL, .sg_list = list, .num_sge = r->sges,
			.opcode = r->opcode, .send_flags = r->flags, .imm_data = htobe32(r->imm),
		};
		if (r->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || r->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
			wr->wr.atomic.remote_addr = r->remote;
			wr->wr.atomic.rkey = r->rkey;
			wr->wr.atomic.compare_add = r->compare_add;
			wr->wr.atomic.swap = r->swap;
		} else {
			wr->wr.rdma.remote_addr = r->remote;
			wr->wr.rdma.rkey = r->rkey;
		}
	}
	return ibv_post_send(qp, chain, &bad);
}

static int post_recv(struct ibv_qp *qp, uint64_t id, struct ibv_sge *list, int sges) {
	struct ibv_recv_wr wr = {.wr_id = id, .sg_list = list, .num_sge = sges}, *bad;
	return ibv_post_recv(qp, &wr, &bad);
}

static int take_event(struct ibv_cq *cq) {
	void *context;
	if (ibv_get_cq_event(cq->channel, &cq, &context))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

static int discard(struct ibv_cq *cq, int room) {
	struct ibv_wc wcs[room];
	return ibv_poll_cq(cq, room, wcs);
}

static uint32_t imm_of(struct ibv_wc *wc) { return be32toh(wc->imm_data); }
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/pureverbs/pureverbs/mmio"
	"github.com/pureverbs/pureverbs/uverbs"
)

// An SGE is an ibv_sge.
type SGE struct {
	Addr     uint64
	Len, Key uint32
}

func list(sges []SGE) *C.struct_ibv_sge {
	return (*C.struct_ibv_sge)(unsafe.Pointer(unsafe.SliceData(sges)))
}

// A SendWR is a request, with SGEs in place of its Bufs. Its Inline data must be
// off the Go heap.
type SendWR struct {
	uverbs.SendWR
	SGEs []SGE
}

var requestOpcodes = map[uverbs.Opcode]C.uint32_t{
	uverbs.OpSend: C.IBV_WR_SEND, uverbs.OpSendImm: C.IBV_WR_SEND_WITH_IMM,
	uverbs.OpWrite: C.IBV_WR_RDMA_WRITE, uverbs.OpWriteImm: C.IBV_WR_RDMA_WRITE_WITH_IMM, uverbs.OpRead: C.IBV_WR_RDMA_READ,
	uverbs.OpCompareSwap: C.IBV_WR_ATOMIC_CMP_AND_SWP, uverbs.OpFetchAdd: C.IBV_WR_ATOMIC_FETCH_AND_ADD,
}

var requestFlags = map[uverbs.SendFlags]C.uint32_t{
	uverbs.Fence: C.IBV_SEND_FENCE, uverbs.Signaled: C.IBV_SEND_SIGNALED, uverbs.Solicited: C.IBV_SEND_SOLICITED,
}

// PostSend calls ibv_post_send once, with the whole chain.
func (qp QP) PostSend(chain ...SendWR) error {
	var requests []C.struct_request
	var sges []SGE
	for _, wr := range chain {
		r := C.struct_request{
			id: C.uint64_t(wr.ID), opcode: requestOpcodes[wr.Op], imm: C.uint32_t(wr.Imm),
			remote: C.uint64_t(wr.Remote.Addr), rkey: C.uint32_t(wr.Remote.Key),
			compare_add: C.uint64_t(wr.Compare), swap: C.uint64_t(wr.Swap),
		}
		if wr.Op == uverbs.OpFetchAdd {
			r.compare_add = C.uint64_t(wr.Add)
		}
		for flag, bit := range requestFlags {
			if wr.Flags&flag != 0 {
				r.flags |= bit
			}
		}
		if wr.Inline != nil {
			r.flags |= C.IBV_SEND_INLINE
			wr.SGEs = []SGE{{Addr: mmio.Address(wr.Inline), Len: uint32(len(wr.Inline))}}
		}
		r.sges = C.uint32_t(len(wr.SGEs))
		requests, sges = append(requests, r), append(sges, wr.SGEs...)
	}
	return status(C.post_send(qp.c, &requests[0], C.int(len(requests)), list(sges)))
}

// PostRecv calls ibv_post_recv.
func (qp QP) PostRecv(id uint64, sges []SGE) error {
	return status(C.post_recv(qp.c, C.uint64_t(id), list(sges), C.int(len(sges))))
}

// Arm calls ibv_req_notify_cq.
func (cq CQ) Arm(solicitedOnly bool) error {
	var only C.int
	if solicitedOnly {
		only = 1
	}
	return status(C.ibv_req_notify_cq(cq.c, only))
}

// TakeEvent reads and acknowledges one event.
func (cq CQ) TakeEvent() error { return status(C.take_event(cq.c)) }

// Discard calls ibv_poll_cq, and returns only its count.
func (cq CQ) Discard(room int) int { return int(C.discard(cq.c, C.int(room))) }

// meanings gives the opcode and flags in package uverbs for those of a good ibv_wc.
var meanings = map[[2]uint32]uverbs.WC{
	{C.IBV_WC_SEND, 0}:                               {Op: uverbs.OpSend},
	{C.IBV_WC_SEND, C.IBV_WC_WITH_IMM}:               {Op: uverbs.OpSendImm},
	{C.IBV_WC_RDMA_WRITE, 0}:                         {Op: uverbs.OpWrite},
	{C.IBV_WC_RDMA_WRITE, C.IBV_WC_WITH_IMM}:         {Op: uverbs.OpWriteImm},
	{C.IBV_WC_RDMA_READ, 0}:                          {Op: uverbs.OpRead},
	{C.IBV_WC_COMP_SWAP, 0}:                          {Op: uverbs.OpCompareSwap},
	{C.IBV_WC_FETCH_ADD, 0}:                          {Op: uverbs.OpFetchAdd},
	{C.IBV_WC_RECV, 0}:                               {Op: uverbs.OpRecv, Flags: uverbs.Received},
	{C.IBV_WC_RECV, C.IBV_WC_WITH_IMM}:               {Op: uverbs.OpRecv, Flags: uverbs.Received | uverbs.HasImm},
	{C.IBV_WC_RECV_RDMA_WITH_IMM, C.IBV_WC_WITH_IMM}: {Op: uverbs.OpRecvWrite, Flags: uverbs.Received | uverbs.HasImm},
}

// Poll calls ibv_poll_cq. A failed ibv_wc does not say which queue it is from,
// so it never has the flag Received.
func (cq CQ) Poll(room int) ([]uverbs.WC, error) {
	raw := make([]C.struct_ibv_wc, room)
	n := C.ibv_poll_cq(cq.c, C.int(room), &raw[0])
	if n < 0 {
		return nil, fmt.Errorf("ibv_poll_cq: %d", n)
	}
	wcs := make([]uverbs.WC, n)
	for i := range wcs {
		r, wc := &raw[i], &wcs[i]
		if r.status == C.IBV_WC_SUCCESS {
			var ok bool
			if *wc, ok = meanings[[2]uint32{r.opcode, uint32(r.wc_flags) &^ C.IBV_WC_GRH}]; !ok {
				return nil, fmt.Errorf("no meaning for opcode %d with flags %#x", r.opcode, r.wc_flags)
			}
			wc.Len, wc.Imm = uint32(r.byte_len), uint32(C.imm_of(r))
		}
		wc.ID, wc.QPN, wc.Status, wc.VendorErr = uint64(r.wr_id), uint32(r.qp_num), uverbs.Status(r.status), uint16(r.vendor_err)
	}
	return wcs, nil
}
