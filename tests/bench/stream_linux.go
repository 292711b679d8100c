package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pureverbs/pureverbs/tests/lab"
)

func init() { register("stream", streamSuite) }

// A streamPattern is rounds of count messages of size bytes one way, and as many back.
type streamPattern struct {
	name, unit          string
	size, count, rounds int
	figure              func(microsecondsEach float64) float64
	target              target
}

var streamPatterns = []streamPattern{
	{"round trip, 64 bytes", "µs", 64, 1, 300, func(each float64) float64 { return 2 * each }, atMost(1.1)},
	{"throughput, 64 KiB", "MB/s", 64 << 10, 64, 1, func(each float64) float64 { return (64 << 10) / each }, atLeast(1)},
}

// streamPrograms are ours, and then rstream in each of its ways to wait.
var streamPrograms = []struct{ command, waits string }{
	{"streamloops", ""},
	{"rstream -T b", "blocks"},
	{"rstream", "spins"},
}

// streamSuite sets rdmanet against stock rstream, each opposite itself.
func streamSuite(ctx context.Context, r *report) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	bin, err := lab.NewBin()
	if err != nil {
		return err
	}
	defer bin.Close()
	if err := bin.Go(ctx, "streamloops", "./tests/bench/streamloops"); err != nil {
		return err
	}
	return inGuest(ctx, lab.Config{Bin: bin}, func(g guest) error {
		t := table{place: g.place, ours: "rdmanet", theirs: "rstream"}
		for _, p := range streamPatterns {
			rows, err := p.compare(ctx, g)
			if err != nil {
				return err
			}
			t.rows = append(t.rows, rows...)
		}
		if err := r.add(t); err != nil {
			return err
		}
		for _, p := range streamPatterns {
			n, err := p.run(ctx, g, "streamloops -allocs")
			if err != nil {
				return err
			}
			messages, result := 2*p.rounds*p.count, "met"
			if n > 0 {
				result = "missed"
			}
			fmt.Fprintf(r.out, "%s: %.0f allocations in the client for %d messages, best of 4 passes; target 0: %s\n", p.name, n, messages, result)
		}
		return nil
	})
}

// compare returns a row for each way that rstream waits.
func (p streamPattern) compare(ctx context.Context, g guest) ([]row, error) {
	const fewestTurns = 3
	end := time.Now().Add(60 * time.Second)
	samples := make([][]float64, len(streamPrograms))
	for turn := -1; turn < fewestTurns || time.Now().Before(end); turn++ { // the first is dropped, while code is translated
		for place := range streamPrograms {
			i := (turn + 1 + place) % len(streamPrograms) // each goes first in turn
			each, err := p.run(ctx, g, streamPrograms[i].command)
			if err != nil {
				return nil, err
			}
			if turn >= 0 {
				samples[i] = append(samples[i], p.figure(each))
			}
		}
	}
	var rows []row
	for i := 1; i < len(samples); i++ {
		rows = append(rows, row{p.name + "; rstream " + streamPrograms[i].waits, p.unit, samples[0], samples[i], p.target})
	}
	return rows, nil
}

// run starts a server and its client, and returns the last number that the client prints.
func (p streamPattern) run(ctx context.Context, g guest, command string) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// With random addresses, QEMU would translate the C libraries anew in each run.
	script := fmt.Sprintf(`
		set -- setarch -R %s -B 524288 -S %d -C %d -I %d
		"$@" >/dev/null &
		until rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; done
		"$@" -s 192.0.2.1
		wait $!`, command, p.size, p.count, p.rounds)
	out, err := g.Output(ctx, "sh", "-ec", script)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", command, err)
	}
	text := strings.TrimSpace(string(out))
	return strconv.ParseFloat(text[strings.LastIndexAny(text, " \n")+1:], 64)
}
