package sim

// A counter is one of a port's counts.
type counter uint8

const (
	wordsSent counter = iota
	wordsReceived
	packetsSent
	packetsReceived
	unicastSent
	unicastReceived
	multicastSent
	multicastReceived
	discarded
	linkDowned

	writesServed
	readsServed
	atomicsServed
	outOfBuffer
	outOfOrder
	duplicates
	accessRefused
	receivesFailed
	receivesFlushed
	receivesTooShort

	rnrNAKs
	sequenceNAKs
	ackTimeouts
	requestsFailed
	requestsFlushed
	requestsInvalid
	requestsDenied
	retriesExceeded
	rnrRetriesExceeded

	counters // how many there are
)

// counterNames are the files under a port's directory.
var counterNames = [counters]string{
	wordsSent:         "counters/port_xmit_data",
	wordsReceived:     "counters/port_rcv_data",
	packetsSent:       "counters/port_xmit_packets",
	packetsReceived:   "counters/port_rcv_packets",
	unicastSent:       "counters/unicast_xmit_packets",
	unicastReceived:   "counters/unicast_rcv_packets",
	multicastSent:     "counters/multicast_xmit_packets",
	multicastReceived: "counters/multicast_rcv_packets",
	discarded:         "counters/port_xmit_discards",
	linkDowned:        "counters/link_downed",

	writesServed:     "hw_counters/rx_write_requests",
	readsServed:      "hw_counters/rx_read_requests",
	atomicsServed:    "hw_counters/rx_atomic_requests",
	outOfBuffer:      "hw_counters/out_of_buffer",
	outOfOrder:       "hw_counters/out_of_sequence",
	duplicates:       "hw_counters/duplicate_request",
	accessRefused:    "hw_counters/resp_remote_access_errors",
	receivesFailed:   "hw_counters/resp_cqe_error",
	receivesFlushed:  "hw_counters/resp_cqe_flush_error",
	receivesTooShort: "hw_counters/resp_local_length_error",

	rnrNAKs:            "hw_counters/rnr_nak_retry_err",
	sequenceNAKs:       "hw_counters/packet_seq_err",
	ackTimeouts:        "hw_counters/local_ack_timeout_err",
	requestsFailed:     "hw_counters/req_cqe_error",
	requestsFlushed:    "hw_counters/req_cqe_flush_error",
	requestsInvalid:    "hw_counters/req_remote_invalid_request",
	requestsDenied:     "hw_counters/req_remote_access_errors",
	retriesExceeded:    "hw_counters/req_transport_retries_exceeded",
	rnrRetriesExceeded: "hw_counters/req_rnr_retries_exceeded",
}

// words returns the size of a packet in units of 4 bytes, with the least of headers:
// LRH, BTH and ICRC.
func words(payload int) uint64 { return uint64(8+12+payload+3+4) / 4 }

func (h *Host) countSent(payload int, cast counter) {
	if !h.up() {
		h.counts[discarded]++
		return
	}
	h.counts[wordsSent] += words(payload)
	h.counts[packetsSent]++
	h.counts[cast]++
}

func (h *Host) countReceived(payload int, cast counter) {
	h.counts[wordsReceived] += words(payload)
	h.counts[packetsReceived]++
	h.counts[cast]++
}

func (h *Host) countRequest(access uint32) {
	switch access {
	case allowWrite:
		h.counts[writesServed]++
	case allowRead:
		h.counts[readsServed]++
	case allowAtomic:
		h.counts[atomicsServed]++
	}
}

// The counters for the causes of failure.
var (
	receiveFailures = map[syndrome]counter{flushed: receivesFlushed, localLength: receivesTooShort}
	requestFailures = map[syndrome]counter{
		flushed: requestsFlushed, remoteInvalid: requestsInvalid, remoteAccess: requestsDenied,
		retryExceeded: retriesExceeded, rnrRetryExceeded: rnrRetriesExceeded,
	}
)

func (h *Host) countFailure(done *completion) {
	if done.syndrome == success {
		return
	}
	all, causes := requestsFailed, requestFailures
	if done.opcode == cqeReceiveError {
		all, causes = receivesFailed, receiveFailures
	}
	h.counts[all]++
	if c, ok := causes[done.syndrome]; ok {
		h.counts[c]++
	}
}
