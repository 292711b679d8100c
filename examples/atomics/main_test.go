package main

import (
	"context"
	"sync"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestNoUpdateIsLost(t *testing.T) {
	const clients, rounds = 4, 200
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	server := fabric.NewHost()
	l, err := listen(server.Verbs())
	rig.OK(t, err)
	defer l.Close()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	served := make(chan error, 1)
	go func() { served <- serve(ctx, l) }()

	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			if _, _, err := count(ctx, fabric.NewHost().Verbs(), server.Name(), rounds); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	counter, total, err := count(ctx, fabric.NewHost().Verbs(), server.Name(), 1)
	t.Logf("counter %d, total %d", counter, total)
	if want := uint64(clients*rounds + 1); counter != want || total != want || err != nil {
		t.Errorf("got %v, want both at %d", err, want)
	}
	cancel()
	rig.Is(t, <-served, context.Canceled)
}
