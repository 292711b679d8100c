package conformance

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// A handover carries an Endpoint. In mapped memory the race detector sees neither field, just as it
// does not see a message that goes to another machine.
type handover struct {
	full     atomic.Bool
	endpoint uverbs.Endpoint
}

// sendWhenTold connects a client to the Endpoint that comes to box, and posts one send.
func sendWhenTold(ctx context.Context, client *rig.End, box *handover) error {
	for !box.full.Load() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		runtime.Gosched()
	}
	if err := client.QP.Connect(box.endpoint, uverbs.ConnectOptions{}); err != nil {
		return err
	}
	return client.SQ.SendNow(0, client.MR.Slice(0, 128), uverbs.Signaled) // too long to come in the CQE
}

// spinForOne polls until a completion comes. Waiting would take the context's lock.
func spinForOne(ctx context.Context, cq *uverbs.CQ) (uverbs.WC, error) {
	var wcs [1]uverbs.WC
	for ctx.Err() == nil {
		n, err := cq.Poll(wcs[:])
		if n > 0 || err != nil {
			return wcs[0], err
		}
		runtime.Gosched()
	}
	return uverbs.WC{}, ctx.Err()
}

// TestSRQPollerMeetsANewQP is for the race detector, on a real kernel. A QP with an SRQ gets a completion
// though nothing was posted to it, so no post orders its creation before the poll that reads it.
func TestSRQPollerMeetsANewQP(t *testing.T) {
	rig.NotOnIWARP(t, "QPs that are connected by hand")
	h := newHub(t, 0, uverbs.SRQOptions{Depth: 1})
	rig.OK(t, h.srq.Recv(7, h.room(7)))
	client := rig.NewEnd(t, rig.Open(t), uverbs.QPOptions{})
	box := (*handover)(unsafe.Pointer(&client.Alloc(4096, uverbs.LocalWrite).Bytes()[0]))
	peer := client.Endpoint()

	// Both goroutines start before the QP exists. Neither uses t, whose lock would order them.
	var wc uverbs.WC
	var sendErr, pollErr error
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	running.Go(func() { sendErr = sendWhenTold(ctx, client, box) })
	running.Go(func() { wc, pollErr = spinForOne(ctx, h.owner.CQ) })

	server := h.owner.Beside(uverbs.QPOptions{SendCQ: h.owner.CQ, SRQ: h.srq})
	rig.OK(t, server.QP.Connect(peer, uverbs.ConnectOptions{}))
	box.endpoint = server.Endpoint()
	box.full.Store(true)

	running.Wait()
	rig.OK(t, sendErr, pollErr)
	if wc.ID != 7 || wc.QPN != box.endpoint.QPN {
		t.Errorf("got %+v, want receive 7 on QP %d", wc, box.endpoint.QPN)
	}
}
