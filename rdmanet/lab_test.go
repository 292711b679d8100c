//go:build lab

package rdmanet

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/tests/rig"
)

func TestCyclesLeakNothing(t *testing.T) {
	check := rig.Leaks(t)
	s := newSite(t, Config{})
	l := s.listen(t)
	go serveEchoes(l)
	for i := range rig.Count(20, 1000) {
		c, err := Dial(t.Context(), l.Addr().String())
		rig.OK(t, err)
		if i%2 == 0 {
			rig.OK(t, writeInPieces(c, []byte("cycle"), 0))
			readsToEOF(t, c, []byte("cycle"))
		}
		rig.OK(t, c.Close())
	}
	rig.OK(t, l.Close())
	rig.Is(t, rig.Err(Dial(t.Context(), l.Addr().String())), syscall.ECONNREFUSED)
	check()
}

func TestKilledProcess(t *testing.T) {
	const variable = "RDMANET_DIAL"
	s := newSite(t, Config{})
	if address := os.Getenv(variable); address != "" {
		s.dial(t, address)
		time.Sleep(rig.Patience)
		return
	}
	l := s.listen(t)
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestKilledProcess$")
	child.Env = append(os.Environ(), variable+"="+l.Addr().String())
	rig.OK(t, child.Start())
	exited := later(func() error { defer l.Close(); return child.Wait() })
	checkDeath(t, accept(t, l), func() { rig.OK(t, child.Process.Kill()) })
	if err := exited(); err == nil {
		t.Error("the peer was not killed")
	}
}

func TestAcceptSurvivesTheMemoryLimit(t *testing.T) {
	if !rig.InChild(t) {
		return
	}
	s := newSite(t, Config{})
	s.client.BufferSize = 4096
	l := s.listen(t)
	rig.OK(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 128 << 10, Max: 8 << 20}), syscall.Setuid(65534))
	rig.Is(t, rig.Err(s.client.Dial(patient(t), l.Addr().String())), syscall.ECONNREFUSED)
	_, err := l.Accept()
	rig.Is(t, err, syscall.ENOMEM)
	if op, ok := errors.AsType[*net.OpError](err); !ok || !op.Temporary() {
		t.Errorf("%v is not temporary", err)
	}
	rig.OK(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 8 << 20, Max: 8 << 20}))
	client, server := s.dial(t, l.Addr().String()), accept(t, l)
	rig.OK(t, writeInPieces(client, []byte("room"), 0))
	readsToEOF(t, server, []byte("room"))
}
