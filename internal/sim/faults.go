package sim

import (
	"fmt"
	"time"

	"github.com/pureverbs/pureverbs/provider"
)

// SetLink takes the port down, or brings it up.
func (h *Host) SetLink(up bool) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.linkDown != up {
		return
	}
	if h.linkDown = !up; up {
		h.raisePort(eventPortActive)
	} else {
		h.counts[linkDowned]++
		h.raisePort(eventPortError)
	}
}

// SetDelay holds back what each later doorbell starts by d.
func (h *Host) SetDelay(d time.Duration) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.delay = d
}

// Crash removes the device for good. Its commands and event files give EIO.
func (h *Host) Crash() {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.crash()
}

func (h *Host) crash() {
	h.crashed = true
	h.kill()
}

// Kill tears down every open file, as the kernel does when a process dies. Their
// commands and events give EIO. Files that are opened later work.
func (h *Host) Kill() {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.kill()
}

func (h *Host) kill() {
	for f := range h.files {
		f.dead = true
		f.destroyAll()
	}
	for f := range h.cmFiles {
		f.release()
	}
}

var syndromes = map[provider.Status]syndrome{
	provider.LocalLength: localLength, provider.LocalOperation: localOperation, provider.LocalProtection: localProtection,
	provider.Flushed: flushed, provider.BindFailed: windowBind, provider.BadResponse: badResponse, provider.LocalAccess: localAccess,
	provider.RemoteInvalid: remoteInvalid, provider.RemoteAccess: remoteAccess, provider.RemoteOperation: remoteOperation,
	provider.RetryExceeded: retryExceeded, provider.RNRRetryExceeded: rnrRetryExceeded, provider.RemoteAborted: remoteAborted,
}

// Fail makes the next request that a QP works on complete with status: the next
// receive, or else the next send request.
func (h *Host) Fail(qpn uint32, receive bool, status provider.Status) error {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	s, ok := syndromes[status]
	q := h.qps[qpn]
	switch {
	case !ok:
		return fmt.Errorf("status %d is not a failure that mlx5 reports", uint8(status))
	case q == nil:
		return fmt.Errorf("host %v has no QP %d: it is closed, or is another host's", h.addr, qpn)
	case receive:
		q.rq.fault = s
	default:
		q.sq.fault = s
	}
	return nil
}
