//go:build lab

package kernel

import (
	"os/exec"
	"strings"
	"testing"
)

// TestLabDevice checks the guest with the stock tool alone. If it fails, the
// fault is in the lab and not in the library.
func TestLabDevice(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "ibv_devinfo", "-v", "-d", "rxe0").CombinedOutput()
	if err != nil {
		t.Fatalf("ibv_devinfo: %v\n%s", err, out)
	}
	for _, want := range []string{"PORT_ACTIVE", "::ffff:192.0.2.1"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("ibv_devinfo does not show %s:\n%s", want, out)
		}
	}
}
