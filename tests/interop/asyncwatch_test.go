//go:build lab

package interop

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestAsyncwatchAgreesWithStock(t *testing.T) {
	toolOutput(t, "ip link add d8 up type dummy")
	defer toolOutput(t, "ip link del d8")
	toolOutput(t, "rdma link add watched0 type rxe netdev d8")
	ours, stock := startTool(t, "pureverbs ibv_asyncwatch -d watched0"), startTool(t, "ibv_asyncwatch -d watched0")
	both := func(text string) {
		ours.untilPrinted(text)
		stock.untilPrinted(text)
	}
	defer func() { _, _ = ours.cmd.Process.Kill(), stock.cmd.Process.Kill() }() // or the link could not go
	both("async event FD")
	toolOutput(t, "ip link set d8 carrier off")
	both("  event_type IBV_EVENT_PORT_ERR (10), port 1\n")
	toolOutput(t, "ip link set d8 carrier on")
	both("  event_type IBV_EVENT_PORT_ACTIVE (9), port 1\n")
	toolOutput(t, "ip addr add 203.0.113.8/32 dev d8")
	both("  event_type IBV_EVENT_GID_CHANGE (18), port 1\n")
	stock.signal(os.Kill)

	// The removal ends only once our end has let go.
	toolOutput(t, "rdma link delete watched0")
	out := ours.wants(1, "removed")
	if !strings.HasSuffix(out, "  event_type IBV_EVENT_DEVICE_FATAL (8), port 0\n") {
		t.Error("ours did not end with the device's removal")
	}
	form := regexp.MustCompile(`^watched0: async event FD \d+\n(  event_type IBV_EVENT_\w+ \(\d+\), port \d\n)+$`)
	if !form.MatchString(out) || !form.MatchString(stock.stdout.String()) {
		t.Errorf("an output does not match %s", form)
	}
}
