//go:build lab

// Package interop runs pureverbs opposite the stock tools and libibverbs, in a
// lab guest.
package interop

import (
	"fmt"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if name, _ := os.Hostname(); name != "lab" {
		fmt.Fprintln(os.Stderr, "these tests run only in a lab guest: use go test ./tests -run TestKernel//interop")
		os.Exit(1)
	}
	os.Exit(m.Run())
}
