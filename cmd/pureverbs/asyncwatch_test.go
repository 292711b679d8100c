package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestAsyncwatch(t *testing.T) {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	host, status := fabric.NewHost(), make(chan int, 1)
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		status <- newApp(host.Verbs(), w, io.Discard).run(ctx, []string{"ibv_asyncwatch"})
	}()
	lines := bufio.NewScanner(r)
	expect := func(start string) {
		t.Helper()
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), start) {
			t.Fatalf("printed %q, want %q", lines.Text(), start)
		}
	}
	expect("sim0: async event FD ")
	host.LinkDown()
	expect("  event_type IBV_EVENT_PORT_ERR (10), port 1")
	host.LinkUp()
	expect("  event_type IBV_EVENT_PORT_ACTIVE (9), port 1")
	host.Crash()
	expect("  event_type IBV_EVENT_DEVICE_FATAL (8), port 0")
	if lines.Scan() || ctx.Err() != nil || <-status != exitFailure {
		t.Errorf("it did not fail at once when the device went: printed %q", lines.Text())
	}
}
