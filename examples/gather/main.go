// Gather sends one message from three MRs, with no copy to put it together. Its
// QP is connected to itself, so it needs no peer.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/pureverbs/pureverbs/uverbs"
)

func main() {
	log.SetFlags(0)
	message, err := gather(nil, "header|", "the payload|", "trailer")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("received %q in one message\n", message)
}

// gather returns what arrives when each part is sent from an MR of its own.
func gather(host *uverbs.Host, parts ...string) (string, error) {
	c, err := host.Open("")
	if err != nil {
		return "", err
	}
	defer c.Close()
	qp, cq, err := loopback(c, len(parts))
	if err != nil {
		return "", err
	}

	send, size := uverbs.SendWR{Op: uverbs.OpSend}, 0
	for _, part := range parts {
		mr, err := qp.PD().Register([]byte(part), 0) // the device may always read
		if err != nil {
			return "", err
		}
		send.Bufs = append(send.Bufs, mr.Slice(0, mr.Len()))
		size += mr.Len()
	}
	inbox, err := qp.PD().Alloc(size, uverbs.LocalWrite)
	if err != nil {
		return "", err
	}
	if err := errors.Join(qp.RQ().Recv(0, inbox.Slice(0, size)), qp.SQ().Post(&send), qp.SQ().Submit()); err != nil {
		return "", err
	}

	// The send is not Signaled, so the completion is the receive's, or a failure.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var wc [1]uverbs.WC
	if _, err := cq.Wait(ctx, wc[:]); err != nil {
		return "", err
	}
	return string(inbox.Bytes()[:wc[0].Len]), wc[0].Err()
}

// loopback returns a QP that is its own peer, and gathers from up to sges Bufs.
func loopback(c *uverbs.Context, sges int) (*uverbs.QP, *uverbs.CQ, error) {
	pd, pdErr := c.AllocPD()
	cq, cqErr := c.CreateCQ(uverbs.CQOptions{})
	if err := errors.Join(pdErr, cqErr); err != nil {
		return nil, nil, err
	}
	qp, err := pd.CreateQP(uverbs.QPOptions{SendCQ: cq, SendSGEs: sges})
	if err != nil {
		return nil, nil, err
	}
	self, err := qp.Endpoint()
	if err != nil {
		return nil, nil, err
	}
	return qp, cq, qp.Connect(self, uverbs.ConnectOptions{})
}
