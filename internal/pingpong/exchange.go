package pingpong

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// done is the client's last word over TCP.
const done = "done\x00"

// An Exchange is one end's part in swapping addresses.
type Exchange struct {
	Client  bool
	Local   Record
	Connect func(peer Record) error // called before the peer is told to go on
	Timeout time.Duration           // for the whole exchange; 0 means none
}

// Run swaps addresses over conn, closes it, and returns the peer's address.
func (x Exchange) Run(ctx context.Context, conn net.Conn) (Record, error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if x.Timeout > 0 {
		_ = conn.SetDeadline(time.Now().Add(x.Timeout)) // if conn is closed, the exchange says so
	}
	peer, err := x.swap(conn)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return Record{}, fmt.Errorf("exchange addresses with %v: %w", conn.RemoteAddr(), err)
	}
	return peer, nil
}

// swap sends each message in one write: the stock tool fails on a short read.
func (x Exchange) swap(conn net.Conn) (peer Record, err error) {
	if x.Client {
		if err := x.write(conn, x.Local.encode()); err != nil {
			return peer, err
		}
	}
	b, err := x.read(conn, recordSize, "its address")
	if err != nil {
		return peer, err
	}
	if peer, err = parseRecord(b); err != nil {
		return peer, err
	}
	if err := x.Connect(peer); err != nil {
		return peer, err
	}
	if x.Client {
		return peer, x.write(conn, []byte(done))
	}
	if err := x.write(conn, x.Local.encode()); err != nil {
		return peer, err
	}
	if b, err = x.read(conn, len(done), "its confirmation"); err == nil && string(b) != done {
		err = notPingpong(b)
	}
	return peer, err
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
