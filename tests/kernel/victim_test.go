//go:build lab

package kernel

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/pureverbs/pureverbs/tests/lab/connectx/control"
	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs"
)

// A victim is a device of the driver under test that a test may harm. In a guest with a card, it
// is the card. Otherwise it is a second rxe device.
type victim struct {
	t         *testing.T
	name      string
	netdev    string
	address   string
	linkLayer uverbs.LinkLayer
	bystander string        // a device that is left alone, and is listed after the victim
	card      *control.Card // nil for rxe

	down, removed bool
}

// newVictim returns a victim, which is mended or deleted when the test ends.
func newVictim(t *testing.T) *victim {
	own := rig.LabDevice(t)
	if own.Software() {
		addDevice(t, "doomed")
		return &victim{
			t: t, name: "doomed", netdev: "d9", address: "203.0.113.1",
			linkLayer: uverbs.Ethernet, bystander: own.Name,
		}
	}

	addDevice(t, "spare")
	card, err := control.Open(own.Name)
	rig.OK(t, err)
	v := &victim{
		t: t, name: own.Name, netdev: own.Interface, address: rig.LabAddr.String(),
		linkLayer: own.Port.LinkLayer, bystander: "spare", card: card,
	}
	t.Cleanup(func() {
		if v.removed {
			v.restore()
		}
		if v.down {
			v.setPort(true)
		}
	})
	return v
}

// leaksAcrossRemoval is [rig.Leaks] for a test that removes its victim. It first binds a card
// afresh. The kernel pools CQs for its own users, such as the NVMe host of an earlier suite,
// and frees them only with the device, so they would be counted before the test and not after.
func leaksAcrossRemoval(t *testing.T) (check func()) {
	t.Helper()
	own := rig.LabDevice(t)
	if !own.Software() {
		card, err := control.Open(own.Name)
		rig.OK(t, err)
		rig.OK(t, card.Unbind())
		rig.OK(t, card.Bind())
	}
	return rig.Leaks(t)
}

// setPort brings the link up or takes it down, and waits until the port shows that.
func (v *victim) setPort(up bool) {
	v.t.Helper()
	v.down = !up
	switch {
	case v.card != nil:
		rig.OK(v.t, v.card.SetPort(up))
	case up:
		rig.Sh(v.t, "ip link set d9 up")
	default:
		rig.Sh(v.t, "ip link set d9 down")
	}

	c, err := uverbs.Open(v.name)
	rig.OK(v.t, err)
	defer c.Close()
	rig.Eventually(v.t, "the port follows the link", func() bool {
		port, err := c.QueryPort(1)
		rig.OK(v.t, err)
		return (port.State == uverbs.PortActive) == up
	})
}

// remove takes the device away. The kernel may hold that up until every context has let go.
func (v *victim) remove() {
	v.t.Helper()
	v.removed = true
	removal := exec.Command("rdma", "link", "delete", v.name).Run
	if v.card != nil {
		removal = v.card.Unbind
	}
	rig.OK(v.t, background(v.t, "the removal", removal)())
}

// restore adds a device again under the old name.
func (v *victim) restore() {
	v.t.Helper()
	v.removed = false
	if v.card != nil {
		rig.OK(v.t, v.card.Bind())
		return
	}
	rig.Sh(v.t, "rdma link add "+v.name+" type rxe netdev d9")
}

// addAddresses gives the interface addresses in 10.0.0.0/8 until the test ends.
func (v *victim) addAddresses(count int) {
	v.t.Helper()
	v.t.Cleanup(func() { rig.Sh(v.t, "ip address flush to 10.0.0.0/8 dev "+v.netdev) })
	const script = "for i in $(seq %d); do echo address add 10.0.$i.1/24 dev %s; done | ip -batch -"
	rig.Sh(v.t, fmt.Sprintf(script, count, v.netdev))
}

// needRoCE skips a test of the GIDs that IP addresses make.
func needRoCE(t *testing.T) {
	t.Helper()
	if rig.LabDevice(t).InfiniBand() {
		t.Skip("on InfiniBand, IP addresses make no GIDs")
	}
}
