//go:build lab

package interop

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pureverbs/pureverbs/rdmanet"
	"github.com/pureverbs/pureverbs/tests/rig"
)

// An rstreamRun is one test of rstream -T v: 16 bytes each way, and then rounds of
// count messages each way. Each direction's bytes count up from 0.
type rstreamRun struct {
	name                string
	size, count, rounds int
	flags               string // more for the stock end
	buffer              int    // ours
}

var rstreamRuns = []rstreamRun{
	{"latency", 64, 1, 50, "", 0},
	{"credits", 1, 900, 1, "-T b", 0},
	{"buffers", 300_000, 4, 2, "-T b", 0},
	{"small-buffers", 5001, 10, 2, "-T b -B 8192 -k 1", 4096},
}

func (r rstreamRun) line(port int) string {
	return fmt.Sprintf("rstream -T v -p %d -S %d -C %d -I %d %s", port, r.size, r.count, r.rounds, r.flags)
}

// play is our end of the run. It ends when the stock end has closed.
func (r rstreamRun) play(t *testing.T, c net.Conn, client bool) {
	t.Helper()
	defer c.Close()
	rig.OK(t, c.SetDeadline(time.Now().Add(toolTimeout)))
	var counters [2]byte // the client's, and the server's
	round := func(size, count int) {
		want, got := make([]byte, size), make([]byte, size)
		for side := range counters {
			for range count {
				for i := range want {
					want[i] = counters[side]
					counters[side]++
				}
				if client == (side == 0) {
					rig.OK(t, rig.Err(c.Write(want)))
				} else {
					rig.OK(t, rig.Err(io.ReadFull(c, got)))
					rig.Same(t, got, want)
				}
			}
		}
	}
	round(16, 1)
	for range r.rounds {
		round(r.size, r.count)
	}
	if client { // the server closes at once instead, with its data still unread
		rig.Is(t, rig.Err(c.Read(make([]byte, 1))), io.EOF)
	}
	rig.OK(t, c.Close())
}

// checkRstream also looks for the result, which is printed only if the data was right.
func checkRstream(t *testing.T, stock *tool) {
	t.Helper()
	out := stock.wants(0)
	if !strings.Contains(out, "custom") || strings.Contains(out, "failed") {
		t.Errorf("rstream printed:\n%s", out)
	}
}

func TestRstreamClient(t *testing.T) {
	for _, r := range rstreamRuns {
		t.Run(r.name, func(t *testing.T) {
			l, err := rdmanet.Config{BufferSize: r.buffer}.Listen("192.0.2.1:0")
			rig.OK(t, err)
			defer l.Close()
			stock := startTool(t, r.line(l.Addr().(*rdmanet.Addr).Port)+" -s 192.0.2.1")
			go func() { <-stock.exited; l.Close() }()
			c, err := l.Accept()
			rig.OK(t, err)
			r.play(t, c, false)
			checkRstream(t, stock)
		})
	}
}

// dialRsocket starts a stock server that takes one client, and dials it. An rsocket sends credit as soon as it
// has accepted, and siw fails the dial if that arrives before it has read the answer. Both ends then start again.
func dialRsocket(t *testing.T, config rdmanet.Config, address string, start func() *tool) (*tool, net.Conn) {
	t.Helper()
	const tries = 3
	for try := 1; ; try++ {
		server := start()
		c, err := config.Dial(t.Context(), address)
		raced := rig.IWARP() && errors.Is(err, syscall.EINVAL)
		if !raced || try == tries {
			rig.OK(t, err)
			return server, c
		}
		t.Log("the server's first message overtook the handshake:", err)
		_ = server.cmd.Process.Kill() // it may have ended already
		<-server.exited
	}
}

// listensAt reports whether the connection manager has a listener at an address.
func listensAt(t *testing.T, address string) bool {
	for id := range strings.Lines(rig.Sh(t, "rdma resource show cm_id")) {
		if strings.Contains(id, "LISTEN") && strings.Contains(id, address) {
			return true
		}
	}
	return false
}

func TestRstreamServer(t *testing.T) {
	for i, r := range rstreamRuns {
		t.Run(r.name, func(t *testing.T) {
			address := fmt.Sprint("192.0.2.1:", 7480+i)
			stock, c := dialRsocket(t, rdmanet.Config{BufferSize: r.buffer}, address, func() *tool {
				server := startTool(t, r.line(7480+i)+" -b 192.0.2.1")
				server.until("listened", func() bool { return listensAt(t, address) })
				return server
			})
			r.play(t, c, true)
			checkRstream(t, stock)
		})
	}
}

// An rsocket accepts with the read depths that its client asks for, and rxe allows 128.
func TestRsocketServerWithFewReads(t *testing.T) {
	server, c := dialRsocket(t, rdmanet.Config{}, "192.0.2.1:7479", func() *tool {
		server := startTool(t, "fewreads 192.0.2.1 7479")
		server.untilPrinted("listening")
		return server
	})
	defer c.Close()
	rig.OK(t, c.SetDeadline(time.Now().Add(toolTimeout)))
	rig.OK(t, rig.Err(c.Write([]byte("echo"))))
	got := make([]byte, 4)
	rig.OK(t, rig.Err(io.ReadFull(c, got)))
	rig.Same(t, got, []byte("echo"))
	rig.OK(t, c.Close())
	server.wants(0)
}
