//go:build lab

package rdmacm_test

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/rdmacm"
	"github.com/pureverbs/pureverbs/tests/rig"
)

// A signal that interrupts siw's connect makes it close its TCP connection and open another.
// The first one, closed before it is accepted, can take the peer's listener with it.
func TestSignalsDoNotRestartADial(t *testing.T) {
	rig.OnlyOnIWARP(t)
	n := newNetwork(t)
	l := n.listen(rdmacm.Options{})
	// The delay keeps the dial in TCP's handshake until a signal comes.
	rig.Sh(t, "tc qdisc add dev lo root netem delay 100ms")
	defer rig.Sh(t, "tc qdisc del dev lo root")
	before := tcpConnects(t)

	var signaller sync.WaitGroup
	defer signaller.Wait()
	ctx, stop := context.WithTimeout(n.ctx, 10*time.Second)
	defer stop()
	signaller.Go(func() { signalEveryThread(ctx, t) })
	client, server := n.pair(l, l.Addr().String(), rdmacm.Options{})
	stop()

	connects := tcpConnects(t) - before
	if connects != 1 {
		t.Errorf("one dial began %d TCP connections", connects)
	}
	rig.OK(t, transfer(n.ctx, server, client))
}

// signalEveryThread keeps sending the signals of Go's preemption and of a child's exit, until ctx ends.
func signalEveryThread(ctx context.Context, t *testing.T) {
	for ctx.Err() == nil {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			t.Error(err)
			return
		}
		for _, thread := range threads {
			// The names are numbers, and a signal fails only if its thread has ended.
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG)
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGCHLD)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// tcpConnects returns how many TCP connections the guest has begun.
func tcpConnects(t *testing.T) int {
	// The output is a heading, the counter's name, its value and its rate.
	fields := strings.Fields(rig.Sh(t, "nstat --ignore --noupdate --zeros TcpActiveOpens"))
	if len(fields) != 4 {
		t.Fatalf("nstat printed %q", fields)
	}
	count, err := strconv.Atoi(fields[2])
	rig.OK(t, err)
	return count
}
