/* Opening the lab's device and connecting an RC QP, for programs on libibverbs. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
			exit(1); \
		} \
	} while (0)

/* The lab's IPv4 address is the second GID of the only port. */
enum { PORT = 1, GID_INDEX = 1, READ_DEPTH = 16 };

static inline struct ibv_context *open_device(void)
{
	const char *name = getenv("PUREVERBS_DEVICE");
	struct ibv_device **list = ibv_get_device_list(NULL), **d = list;
	MUST(name && list);
	while (*d && strcmp(ibv_get_device_name(*d), name))
		d++;
	MUST(*d);
	struct ibv_context *context = ibv_open_device(*d);
	MUST(context);
	ibv_free_device_list(list);
	return context;
}

static inline void to_init(struct ibv_qp *qp, int access)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = PORT, .qp_access_flags = access};
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
}

/* to_rts connects a QP that is in Init. */
static inline void to_rts(struct ibv_qp *qp, union ibv_gid gid, uint32_t qpn, uint32_t recv_psn, uint32_t send_psn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_4096, .dest_qp_num = qpn, .rq_psn = recv_psn,
		.max_dest_rd_atomic = READ_DEPTH, .min_rnr_timer = 12,
		.ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.dgid = gid, .sgid_index = GID_INDEX, .hop_limit = 64}},
		.sq_psn = send_psn, .timeout = 16, .retry_cnt = 6, .rnr_retry = 7, .max_rd_atomic = READ_DEPTH,
	};
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}
