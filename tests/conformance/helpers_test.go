package conformance

import (
	"context"
	"strconv"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
)

var itoa = strconv.Itoa

// patient returns a context that turns a hang into a failure.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// growStack uses depth KiB of stack, so that the runtime moves it.
//
//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth%len(frame)] = growStack(depth - 1)
	}
	return frame[1]
}
