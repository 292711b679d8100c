package pingpong

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/pureverbs/pureverbs/uverbs"
)

// Options describe one end. Size, MTU, Iters and Check must match the peer's.
type Options struct {
	Client   bool // the client sends first
	Port     int  // 0 means the first that is active
	GIDIndex *int // nil means the best
	SL       uint8
	MTU      int
	Size     int
	RxDepth  int
	Iters    int
	Events   bool // sleep between completions, and do not spin
	Check    bool // mark the message as the stock -c does, and verify the last one

	// Timeout is how long the peer may be silent, besides the time that a
	// message takes on a slow link. 0 means for ever.
	Timeout time.Duration
}

// An RC is one end of a pingpong over a reliable connection. It is for one
// goroutine, and is released by closing its device.
type RC struct {
	opts    Options
	local   Record
	cq      *uverbs.CQ
	qp      *uverbs.QP
	out, in uverbs.Buf
}

// NewRC creates an end on dev, ready to connect.
func NewRC(dev *uverbs.Context, opts Options) (*RC, error) {
	pd, err := dev.AllocPD()
	if err != nil {
		return nil, err
	}
	rc := &RC{opts: opts}
	if err := rc.allocate(pd); err != nil {
		return nil, err
	}
	if rc.cq, err = dev.CreateCQ(uverbs.CQOptions{Size: opts.RxDepth + 1}); err != nil {
		return nil, fmt.Errorf("make room for %d receives (-r): %w", opts.RxDepth, err)
	}
	rc.qp, err = pd.CreateQP(uverbs.QPOptions{
		SendCQ: rc.cq, SendDepth: 1, RecvDepth: opts.RxDepth, SignalAll: true,
		Port: opts.Port, GIDIndex: opts.GIDIndex, MTU: opts.MTU,
	})
	if err != nil {
		return nil, err
	}
	e, err := rc.qp.Endpoint()
	if err != nil {
		return nil, err
	}
	if e.MTU < opts.MTU {
		return nil, fmt.Errorf("the port's MTU is %d, less than %d: give -m %[1]d to both ends", e.MTU, opts.MTU)
	}
	rc.local = Record{e.LID, e.QPN, e.PSN, e.GID}
	// A stock peer that is sent a GID insists on routing by it.
	if opts.GIDIndex == nil && lidSuffices(dev, e.LID) {
		rc.local.GID = uverbs.GID{}
	}
	return rc, nil
}

// lidSuffices reports whether the port that has lid is reached without a GID.
func lidSuffices(dev *uverbs.Context, lid uint16) bool {
	for number := 1; ; number++ {
		port, err := dev.QueryPort(number)
		if err != nil || port.LID == lid {
			return err == nil && lid != 0 && !port.NeedsGID
		}
	}
}

// allocate makes the buffers. A server echoes from the one that it receives in.
// A client that checks needs two, or it would find its own bytes there.
func (rc *RC) allocate(pd *uverbs.PD) error {
	size, count := rc.opts.Size, 1
	if rc.opts.Client && rc.opts.Check {
		count = 2
	}
	mr, err := pd.Alloc(count*size, uverbs.LocalWrite)
	if err != nil {
		return err
	}
	rc.out, rc.in = mr.Slice(0, size), mr.Slice((count-1)*size, size)
	all := mr.Bytes()
	for i := range all {
		all[i] = 0xff // no message holds this
	}
	if rc.opts.Client {
		page := pageOf(rc.opts.Check)
		for rest := rc.out.Bytes(); len(rest) > 0; {
			rest = rest[copy(rest, page):]
		}
	}
	return nil
}

// pageOf returns what each page of a stock client's message holds.
func pageOf(marked bool) []byte {
	page := bytes.Repeat([]byte{0x7b}, os.Getpagesize())
	if marked {
		page[0] = 0
	}
	return page
}

func verify(message []byte) error {
	page := pageOf(true)
	for i, got := range message {
		if want := page[i%len(page)]; got != want {
			return fmt.Errorf("invalid data in page %d: byte %d of the message is %#02x, not %#02x; the client needs -c too", i/len(page), i, got, want)
		}
	}
	return nil
}

// Local returns the address to give the peer.
func (rc *RC) Local() Record { return rc.local }

// Connect connects the QP to the peer's, and posts the receives.
func (rc *RC) Connect(peer Record) error {
	if none := (uverbs.GID{}); peer.GID == none && rc.local.GID != none {
		return errors.New("the peer sent no GID: give it -g with an index from show_gids")
	}
	err := rc.qp.Connect(uverbs.Endpoint{GID: peer.GID, LID: peer.LID, QPN: peer.QPN, PSN: peer.PSN}, uverbs.ConnectOptions{SL: rc.opts.SL})
	for i := 0; i < rc.opts.RxDepth && err == nil; i++ {
		err = rc.qp.RQ().Recv(0, rc.in)
	}
	return err
}

// Run bounces the message, and returns how long that took.
func (rc *RC) Run(ctx context.Context) (time.Duration, error) {
	limit := rc.opts.Timeout
	if limit > 0 {
		limit += time.Duration(rc.opts.Size>>20) * time.Second
	}
	p := newPoller(ctx, rc.cq, rc.opts.Events, limit)
	defer p.stop()
	start := time.Now()
	if rounds, err := rc.bounce(p); err != nil {
		return 0, fmt.Errorf("after %d of %d iterations: %w", rounds, rc.opts.Iters, err)
	}
	elapsed := time.Since(start)
	if rc.opts.Check {
		return elapsed, verify(rc.in.Bytes())
	}
	return elapsed, nil
}

// bounce returns the number of rounds that it finished.
func (rc *RC) bounce(p *poller) (int, error) {
	sq, rq := rc.qp.SQ(), rc.qp.RQ()
	var posted, sent, received, lead int
	if rc.opts.Client {
		lead = 1
	}
	var wcs [2]uverbs.WC
	for min(sent, received) < rc.opts.Iters {
		if posted == sent && posted < min(received+lead, rc.opts.Iters) {
			if err := errors.Join(sq.Send(0, rc.out, 0), sq.Submit()); err != nil {
				return min(sent, received), err
			}
			posted++
		}
		n, err := p.next(wcs[:])
		for i := 0; i < n && err == nil; i++ {
			switch wc := &wcs[i]; {
			case wc.Err() != nil:
				err = fmt.Errorf("%w; both ends need the same -s, -m and -n", wc.Err())
			case wc.Flags&uverbs.Received == 0:
				sent++
			case int(wc.Len) != rc.opts.Size:
				err = fmt.Errorf("the peer sent %d bytes, not %d: both ends need the same -s", wc.Len, rc.opts.Size)
			default:
				received++
				err = rq.Recv(0, rc.in)
			}
		}
		if err != nil {
			return min(sent, received), err
		}
	}
	return rc.opts.Iters, nil
}
