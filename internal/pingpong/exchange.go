package pingpong

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"
)

// done is the client's last word over TCP.
const done = "done\x00"

// An Exchange is one end's part in swapping addresses.
type Exchange struct {
	Client  bool
	Local   []Record
	Padding int                        // empty records that follow Local; the peer sends as many in all
	Connect func(peers []Record) error // called before the peer is told to go on
	Timeout time.Duration              // for the whole exchange; 0 means none
}

// Run swaps addresses over conn, closes it, and returns the peer's addresses.
func (x Exchange) Run(ctx context.Context, conn net.Conn) ([]Record, error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if x.Timeout > 0 {
		_ = conn.SetDeadline(time.Now().Add(x.Timeout)) // if conn is closed, the exchange says so
	}
	peers, err := x.swap(conn)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("exchange addresses with %v: %w", conn.RemoteAddr(), err)
	}
	return peers, nil
}

// swap sends each message in one write: the stock tool fails on a short read.
func (x Exchange) swap(conn net.Conn) (peers []Record, err error) {
	var own []byte
	for _, r := range slices.Concat(x.Local, make([]Record, x.Padding)) {
		own = append(own, r.encode()...)
	}
	if x.Client {
		if err := x.write(conn, own); err != nil {
			return nil, err
		}
	}
	if peers, err = x.readRecords(conn); err != nil {
		return nil, err
	}
	if err := x.Connect(peers); err != nil {
		return nil, err
	}
	if x.Client {
		return peers, x.write(conn, []byte(done))
	}
	if err := x.write(conn, own); err != nil {
		return nil, err
	}
	b, err := x.read(conn, len(done), "its confirmation")
	if err == nil && string(b) != done {
		err = notPingpong(b)
	}
	return peers, err
}

// readRecords leaves out the peer's padding.
func (x Exchange) readRecords(conn net.Conn) (peers []Record, err error) {
	what := "its address"
	for range len(x.Local) + x.Padding {
		b, err := x.read(conn, recordSize, what)
		if err != nil {
			return nil, err
		}
		r, err := parseRecord(b)
		if err != nil {
			return nil, err
		}
		if r != (Record{}) {
			peers = append(peers, r)
		}
		what = "the further addresses of an ibv_srq_pingpong"
	}
	return peers, nil
}

func (x Exchange) write(conn net.Conn, b []byte) error {
	if _, err := conn.Write(b); err != nil {
		return x.explain(err, "taking our message")
	}
	return nil
}

func (x Exchange) read(conn net.Conn, size int, what string) ([]byte, error) {
	b := make([]byte, size)
	n, err := io.ReadFull(conn, b)
	switch {
	case err == nil:
		return b, nil
	case n > 0:
		return nil, fmt.Errorf("%w (it sent only %+q: is it a pingpong?)", x.explain(err, "sending "+what), b[:n])
	}
	return nil, x.explain(err, "sending "+what)
}

func (x Exchange) explain(err error, step string) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the peer stalled for %v before %s", x.Timeout, step)
	}
	return fmt.Errorf("the peer hung up before %s: see its output; on RoCE a stock peer needs -g, with a GID of our IP version: %w", step, err)
}
