//go:build lab

package kernel

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// addDevice adds an rxe device on an interface of its own, until the test ends.
func addDevice(t *testing.T, name string) {
	rig.Sh(t, "ip link add d9 type dummy; ip addr add 203.0.113.1/24 dev d9; ip link set d9 up; rdma link add "+name+" type rxe netdev d9")
	t.Cleanup(func() { rig.Sh(t, "ip link del d9") })
	t.Cleanup(func() { rig.Sh(t, "! rdma link show "+name+"/1 || rdma link del "+name) })
}

func open(t *testing.T, name string) *uverbs.Context {
	t.Helper()
	c, err := uverbs.Open(name)
	rig.OK(t, err)
	t.Cleanup(func() { rig.OK(t, c.Close()) })
	return c
}

func TestPortDown(t *testing.T) {
	addDevice(t, "first")
	c := open(t, "first")
	early, late := rig.NewEnd(t, c, uverbs.QPOptions{}), rig.NewEnd(t, c, uverbs.QPOptions{})
	peer := early.Endpoint()
	rig.Sh(t, "ip link set d9 down")
	rig.Is(t, early.QP.Connect(peer, uverbs.ConnectOptions{}), uverbs.ErrPortDown, "port 1 is DOWN", "ip link")
	rig.Is(t, rig.Err(late.QP.Endpoint()), uverbs.ErrPortDown)
	early.Query() // and now it is known whether the kernel has failed the QP
	rig.Is(t, early.QP.Connect(peer, uverbs.ConnectOptions{}), uverbs.ErrPortDown)
	if got := open(t, "").Device().Name; got != "rxe0" {
		t.Errorf("Open chose %s, whose port is down", got)
	}
}

func TestMissingNodeHidesNothing(t *testing.T) {
	addDevice(t, "first")
	devices, err := uverbs.Devices()
	rig.OK(t, err)
	node := "/dev/infiniband/" + devices[0].Node

	rig.OK(t, os.Rename(node, "/dev/infiniband/uverbs77")) // as a container may map it
	rig.OK(t, open(t, "first").Close(), os.Remove("/dev/infiniband/uverbs77"))

	if after, err := uverbs.Devices(); !slices.Equal(after, devices) || len(after) != 2 || err != nil {
		t.Errorf("listed %v, %v", after, err)
	}
	rig.Is(t, rig.Err(uverbs.Open("first")), os.ErrNotExist, node, "--device")
	if got := open(t, "").Device().Name; got != "rxe0" {
		t.Errorf("Open chose %s", got)
	}
}

func TestGIDTableWithHoles(t *testing.T) {
	addDevice(t, "holes")
	rig.Sh(t, "for i in $(seq 2 40); do echo addr add 10.0.$i.1/24 dev d9; done | ip -batch -")
	c := open(t, "holes")
	has := func(count int) (gids []uverbs.GIDEntry) {
		rig.Eventually(t, "the GID table settles", func() bool {
			var err error
			gids, err = c.GIDs(1)
			rig.OK(t, err)
			gids = slices.DeleteFunc(gids, func(g uverbs.GIDEntry) bool { return !g.GID.Addr().Is4() })
			return len(gids) == count
		})
		return gids
	}
	hole := has(40)[0]
	rig.Sh(t, "ip addr del "+hole.GID.Addr().String()+"/24 dev d9")
	if first := has(39)[0]; first.Index != hole.Index+1 || first.Interface != "d9" || first.Type != uverbs.GIDRoCEv2 {
		t.Errorf("after a hole at %d comes %+v", hole.Index, first)
	}
	rig.Is(t, rig.Err(rig.NewEnd(t, c, uverbs.QPOptions{GIDIndex: &hole.Index}).QP.Endpoint()), uverbs.ErrNoGID)
	a, b := rig.NewEnd(t, c, uverbs.QPOptions{}), rig.NewEnd(t, c, uverbs.QPOptions{})
	rig.Connect(t, a, b, uverbs.ConnectOptions{})
	a.Works(b)
}

func TestMixedAddressFamilies(t *testing.T) {
	c := rig.Open(t)
	v4, v6 := rig.NewEnd(t, c, uverbs.QPOptions{}), rig.NewEnd(t, c, uverbs.QPOptions{GIDIndex: new(0)})
	own := v4.Endpoint()
	rig.Is(t, v4.QP.Connect(v6.Endpoint(), uverbs.ConnectOptions{}), uverbs.ErrInvalid, "not both IPv4 or both IPv6")
	// The refusal leaves the QP ready for another peer.
	if v4.Endpoint() != own {
		t.Error("the endpoint changed")
	}
	other := rig.NewEnd(t, c, uverbs.QPOptions{})
	rig.Connect(t, v4, other, uverbs.ConnectOptions{})
	v4.Works(other)
}

// TestWithoutNetlinkOrMembarrier has strace refuse both, as a sandbox may.
func TestWithoutNetlinkOrMembarrier(t *testing.T) {
	if !rig.InChild(t, "strace", "-f", "-o", "/dev/null", "--seccomp-bpf", "-e", "trace=socket,membarrier", "-e", "inject=socket,membarrier:error=EPERM") {
		return
	}
	a, b := rig.Pair(t, uverbs.QPOptions{})
	a.Works(b)
	rig.OK(t, a.QP.Close())
	if err := a.SQ.Submit(); !errors.Is(err, uverbs.ErrClosed) {
		t.Error(err)
	}
}
