//go:build linux && amd64 && !cgo

package oracle

import "testing"

func TestOracle(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves the oracle out when cgo is off")
	}
	t.Fatal("the oracle needs cgo: run tests/install-packages.sh, and set CGO_ENABLED=1")
}
