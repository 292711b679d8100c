package rdmanet

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pureverbs/pureverbs/tests/rig"
)

// writeEach writes data in Writes of one size.
func writeEach(c *Conn, data []byte, size int) error {
	for len(data) > 0 {
		n, err := c.Write(data[:min(size, len(data))])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func readsNext(t testing.TB, c io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	rig.OK(t, rig.Err(io.ReadFull(c, got)))
	rig.Same(t, got, want)
}

func TestSmallWritesFillTheBuffer(t *testing.T) {
	const size = 16 << 10
	for name, then := range map[string]func(*Conn) error{
		"no-call": nil, "CloseWrite": (*Conn).CloseWrite, "Close": (*Conn).Close,
	} {
		t.Run(name, func(t *testing.T) {
			client, server := newSite(t, Config{BufferSize: size}).pair(t)
			patience := time.Now().Add(rig.Patience)
			rig.OK(t, client.SetDeadline(patience), server.SetDeadline(patience))

			// After this the backlog will wrap, and span both of the peer's buffers.
			first := make([]byte, size*3/4)
			rig.OK(t, rig.Err(client.Write(first)))
			readsNext(t, server, first)

			data := rig.Fill(make([]byte, size*3/4), 1) // the rest is not offered until it has been read
			rig.OK(t, writeEach(client, data, 7))
			rig.OK(t, client.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
			rig.Is(t, write(client, "x"), os.ErrDeadlineExceeded)
			// How much has gone depends on when the server last gave credit.
			if stats := client.Stats(); stats.Unsent < size/4 || stats.Deferred == 0 {
				t.Errorf("no backlog: %+v", stats)
			}
			if then == nil {
				readsNext(t, server, data)
				return
			}
			rig.OK(t, then(client))
			readsToEOF(t, server, data)
		})
	}
}

// The backlog is in three parts, and the peer is in no call until Close has returned.
func TestCloseSendsASplitBacklog(t *testing.T) {
	s := newSite(t, Config{BufferSize: 16 << 10, QueueDepth: minDepth})
	client, server := s.pair(t)
	first := make([]byte, 10<<10)
	rig.OK(t, rig.Err(client.Write(first)))
	readsNext(t, server, first)
	// This byte follows the server's credit, which would send part of the backlog if it came later.
	rig.OK(t, write(server, "x"))
	readsNext(t, client, []byte("x"))
	data := rig.Fill(make([]byte, 14<<10), 2)
	rig.OK(t, writeEach(client, data, 7))
	before := client.Stats().MessagesOut
	rig.OK(t, client.Close())
	if parts := client.Stats().MessagesOut - before; rig.Simulated() && parts != lastCredits {
		t.Errorf("the backlog went in %d parts", parts)
	}
	readsToEOF(t, server, data)
}

func TestCloseReportsALostBacklog(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(site)
		want error
	}{
		"silence": {func(s site) { s.serverHost.LinkDown() }, syscall.ETIMEDOUT},
		"death":   {func(s site) { s.serverHost.Kill() }, syscall.ECONNRESET},
	} {
		inBubble(t, name, Config{}, func(t *testing.T, s site) {
			client, _ := s.pair(t)
			rig.OK(t, writeOften(client, 0, 2*window))
			time.Sleep(time.Second) // all that was sent is acknowledged
			c.fail(s)
			rig.Is(t, readByte(client), c.want)
			rig.Is(t, client.Close(), c.want, "whole stream")
		})
	}
}

func TestBacklogAllocatesNothing(t *testing.T) {
	client, server := newSite(t, Config{QueueDepth: minDepth}).pair(t)
	data := make([]byte, 400)
	burst := func() {
		if writeEach(client, data, 4) != nil || rig.Err(io.ReadFull(server, data)) != nil {
			t.Fatal("the connection has failed")
		}
	}
	for range 10 {
		burst()
	}
	if n := testing.AllocsPerRun(50, burst); n != 0 || client.Stats().Deferred == 0 {
		t.Errorf("a burst makes %v allocations: %+v", n, client.Stats())
	}
}

func TestDepthsNeedNotAgree(t *testing.T) {
	for _, depths := range [][2]int{{minDepth, minDepth}, {minDepth, maxDepth}, {100, 0}} {
		t.Run(fmt.Sprint(depths[0], "-", depths[1]), func(t *testing.T) {
			s := newSite(t, Config{BufferSize: 32 << 10})
			s.client.QueueDepth, s.server.QueueDepth = depths[0], depths[1]
			s.bothWays(t)

			// Each end uses all its credit while the other takes nothing, and then both close.
			client, server := s.pair(t)
			data := rig.Fill(make([]byte, 9000), 3)
			for _, c := range []*Conn{client, server} {
				rig.OK(t, writeEach(c, data, 1), c.CloseWrite())
			}
			for _, c := range []*Conn{server, client} {
				readsToEOF(t, c, data)
			}
			rig.OK(t, client.Close(), server.Close())
		})
	}
}
