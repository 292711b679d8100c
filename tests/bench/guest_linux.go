package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/pureverbs/pureverbs/tests/lab"
)

// A guest is a lab guest that can describe itself for a table.
type guest struct {
	*lab.Guest
	place string
}

// inGuests calls measure in a guest of each kernel, one at a time.
func inGuests(ctx context.Context, bin *lab.Bin, measure func(guest) error) error {
	if err := bin.Go(ctx, "referee", "./tests/bench/referee"); err != nil {
		return err
	}
	for _, kernel := range lab.Kernels() {
		if err := inGuest(ctx, lab.Config{Kernel: kernel, Bin: bin}, measure); err != nil {
			return fmt.Errorf("kernel %s: %w", kernel, err)
		}
	}
	return nil
}

func inGuest(ctx context.Context, cfg lab.Config, measure func(guest) error) error {
	g, err := lab.Boot(ctx, cfg)
	if err != nil {
		return err
	}
	defer g.Close()
	release, err := g.Output(ctx, "uname", "-r")
	if err != nil {
		return err
	}
	how := "emulated by QEMU"
	if g.KVM {
		how = "under KVM"
	}
	return measure(guest{g, fmt.Sprintf("Soft-RoCE on Linux %s, in a guest %s; not hardware figures", bytes.TrimSpace(release), how)})
}

// takeTurns has the referee run a loop in two programs, and appends the pairs of
// samples to r.
func (g guest) takeTurns(ctx context.Context, r *row, ours, theirs, loop string, pairs int) error {
	out, err := g.Output(ctx, "referee", ours, theirs, loop, strconv.Itoa(pairs))
	if err != nil {
		return err
	}
	samples := bytes.NewReader(out)
	for range pairs {
		var a, b float64
		if _, err := fmt.Fscanln(samples, &a, &b); err != nil {
			return fmt.Errorf("read the referee's samples: %w", err)
		}
		r.ours, r.theirs = append(r.ours, a), append(r.theirs, b)
	}
	return nil
}
