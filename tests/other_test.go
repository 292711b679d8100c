//go:build !linux

package tests

import "testing"

func TestKernel(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves the lab out")
	}
	t.Fatal("the lab needs Debian 12 on amd64: run it there, or leave it out with -short")
}
