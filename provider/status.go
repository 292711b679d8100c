package provider

import "strconv"

// A Status is the outcome of a request, numbered as enum ibv_wc_status. Any but
// Success serves as an error: errors.Is(wc.Err(), RetryExceeded).
type Status uint8

// The statuses that our devices report. Each one's Error gives its usual cause.
const (
	Success          Status = 0
	LocalLength      Status = 1
	LocalOperation   Status = 2
	LocalProtection  Status = 4
	Flushed          Status = 5
	BindFailed       Status = 6
	BadResponse      Status = 7
	LocalAccess      Status = 8
	RemoteInvalid    Status = 9
	RemoteAccess     Status = 10
	RemoteOperation  Status = 11
	RetryExceeded    Status = 12
	RNRRetryExceeded Status = 13
	NoPeerQP         Status = 15
	RemoteAborted    Status = 16
	Fatal            Status = 19
	ResponseTimeout  Status = 20
	General          Status = 21
)

var statuses = [...]struct{ text, name, cause string }{
	LocalLength: {"local length error", "LOC_LEN_ERR",
		"the message is longer than the receive's Bufs, or than the port allows"},
	LocalOperation: {"local QP operation error", "LOC_QP_OP_ERR",
		"the receive is too small for the message, an MR was closed while its Buf was posted, or the link is down; " +
			"or on siw the peer ended the connection while the request was being sent"},
	LocalProtection: {"local protection error", "LOC_PROT_ERR",
		"an MR was closed while its Buf was posted, by the program or by the removal of the device; " +
			"or a page of an OnDemand MR could not be had"},
	Flushed: {"request flushed", "WR_FLUSH_ERR",
		"the QP is in the Error state: look for an earlier failure at either end, a disconnect, a link that went " +
			"down, a device that was removed, or an MR closed while its Buf was posted"},
	BindFailed: {"memory window bind error", "MW_BIND_ERR",
		"the MR does not allow this window, or the window is still bound"},
	BadResponse: {"bad response", "BAD_RESP_ERR",
		"the peer's answer does not fit the request; check that the QPs are connected to each other"},
	LocalAccess: {"local access error", "LOC_ACCESS_ERR",
		"the peer's write with immediate data broke the key, bounds or access of a local MR"},
	RemoteInvalid: {"remote invalid request", "REM_INV_REQ_ERR",
		"the peer's QP lacks the access for this operation, the two ends differ in MTU or read depth, or the " +
			"peer's receive is too small"},
	RemoteAccess: {"remote access error", "REM_ACCESS_ERR",
		"the remote key is wrong or revoked, the range is outside the peer's MR, or that MR lacks the remote access"},
	RemoteOperation: {"remote operation error", "REM_OP_ERR",
		"the peer could not take the message: its receive is too small, or that receive's MR is closed; " +
			"or on SRD it has no AH for us, which reads and writes need"},
	RetryExceeded: {"transport retry counter exceeded", "RETRY_EXC_ERR",
		"no answer from the peer: its QP is closed, failed or not connected yet, its host or the link is down, " +
			"or the GID, QPN or PSN is wrong"},
	RNRRetryExceeded: {"receiver-not-ready retry counter exceeded", "RNR_RETRY_EXC_ERR",
		"the peer has no receive posted"},
	NoPeerQP: {"no such QP at the peer", "REM_INV_RD_REQ_ERR",
		"the QP that the Dest names is closed, has failed or never was: ask the peer for its address again"},
	RemoteAborted: {"remote abort", "REM_ABORT_ERR", "the peer gave the operation up"},
	Fatal:         {"fatal error", "FATAL_ERR", "the device failed; see the kernel log"},
	ResponseTimeout: {"response timeout", "RESP_TIMEOUT_ERR",
		"the peer did not answer in time; on EFA, check its GID, and that the security group allows all " +
			"traffic to and from itself"},
	General: {"general error", "GENERAL_ERR",
		"the device gives no cause; see the vendor error and the kernel log"},
}

// Error returns the status in words, its name in libibverbs, and its usual cause.
func (s Status) Error() string {
	if s == Success {
		return "success"
	}
	if int(s) >= len(statuses) || statuses[s].name == "" {
		return "completion status " + strconv.Itoa(int(s))
	}
	d := statuses[s]
	return d.text + " (IBV_WC_" + d.name + "): " + d.cause
}
