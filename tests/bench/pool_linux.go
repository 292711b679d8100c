package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pureverbs/pureverbs/tests/bench/samples"
	"github.com/pureverbs/pureverbs/tests/lab"
)

// pool adds to t the samples of three runs of a program that takes both sides of each
// pair itself: where a process lands in memory sways its speed.
func pool(t table, run func() ([]byte, error)) (table, error) {
	for range 3 {
		out, err := run()
		if err != nil {
			return t, fmt.Errorf("run the loops: %w", err)
		}
		var rows []samples.Row
		if err := json.Unmarshal(out, &rows); err != nil {
			return t, fmt.Errorf("read the loops' samples: %w", err)
		}
		for i, r := range rows {
			if i == len(t.rows) {
				t.rows = append(t.rows, row{name: r.Name, unit: r.Unit})
			}
			t.rows[i].ours, t.rows[i].theirs = append(t.rows[i].ours, r.With...), append(t.rows[i].theirs, r.Without...)
		}
	}
	return t, nil
}

const onFake = "CPU time for a message, on a fake mlx5 device in cached memory; no card"

// withLoops builds a program of this folder, for the host and for the guests of a Bin.
func withLoops(ctx context.Context, name string, use func(path string, bin *lab.Bin) error) error {
	dir, err := os.MkdirTemp("", "pureverbs-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := buildOnHost(ctx, dir, "./tests/bench/"+name, "CGO_ENABLED=0"); err != nil {
		return err
	}
	bin, err := lab.NewBin()
	if err != nil {
		return err
	}
	defer bin.Close()
	if err := bin.File(name, filepath.Join(dir, name)); err != nil {
		return err
	}
	return use(filepath.Join(dir, name), bin)
}

func hostOutput(ctx context.Context, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = os.Stderr
	return cmd.Output()
}
