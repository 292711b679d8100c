package main

import (
	"context"
	"time"

	"github.com/pureverbs/pureverbs/tests/lab"
)

func init() { register("rxe", rxeSuite) }

// rxeSuite sets the loops of rxeloops against those of cloops/rxe.c.
func rxeSuite(ctx context.Context, r *report) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	bin, err := lab.NewBin()
	if err != nil {
		return err
	}
	defer bin.Close()
	if err := bin.Go(ctx, "rxe-go", "./tests/bench/rxeloops"); err != nil {
		return err
	}
	if err := bin.C(ctx, "rxe-c", "tests/bench/cloops/rxe.c"); err != nil {
		return err
	}
	// Where a process lands in memory sways its speed, so no row rests on one.
	const processes = 3
	loops := []struct {
		loop, name string
		pairs      int
		target     target
	}{
		{"post-recv", "post a receive", 40, atMost(1)},
		{"poll-0", "poll, empty", 40, atMost(1)},
		{"poll-1", "poll, 1 completion", 15, atMost(1)},
		{"poll-32", "poll, 32 completions", 15, atMost(1)},
		{"round-trip", "round trip, 64 bytes", 60, atMost(1.05)},
	}
	return inGuests(ctx, bin, func(g guest) error {
		t := table{place: g.place, ours: "Go", theirs: "C, libibverbs"}
		for _, l := range loops {
			row := row{name: l.name, unit: "ns", target: l.target}
			for range processes {
				if err := g.takeTurns(ctx, &row, "rxe-go", "rxe-c", l.loop, l.pairs); err != nil {
					return err
				}
			}
			t.rows = append(t.rows, row)
		}
		return r.add(t)
	})
}
