package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pureverbs/pureverbs/tests/lab"
)

func init() { register("perftest", perftestSuite) }

// A perftestMeasure is a command line, and the column of its result that counts.
type perftestMeasure struct {
	name, unit, line string
	column           int
	scale            float64
	target           target
}

// -l and -Q are spelled out, so that both ring the doorbell and signal equally often.
// The latency tools do both for every request.
var perftestMeasures = []perftestMeasure{
	{"write bandwidth, 64 KiB", "MiB/s", "ib_write_bw -s 65536 -n 300 -l 1 -Q 1", 3, 1, atLeast(0.95)},
	{"write rate, 8 bytes", "k/s", "ib_write_bw -s 8 -n 5000 -l 1 -Q 100", 4, 1000, atLeast(0.95)},
	{"write latency, median", "µs", "ib_write_lat -s 8 -n 500", 4, 1, atMost(1.05)},
	{"send latency, median", "µs", "ib_send_lat -s 8 -n 500", 4, 1, atMost(1.05)},
}

// perftestSuite sets our tools against stock perftest, each opposite itself.
func perftestSuite(ctx context.Context, r *report) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	bin, err := lab.NewBin()
	if err != nil {
		return err
	}
	defer bin.Close()
	if err := bin.Go(ctx, "pureverbs", "./cmd/pureverbs"); err != nil {
		return err
	}
	return inGuest(ctx, lab.Config{Bin: bin}, func(g guest) error {
		t := table{place: g.place, ours: "pureverbs", theirs: "perftest"}
		for _, m := range perftestMeasures {
			row, err := m.compare(ctx, g)
			if err != nil {
				return err
			}
			t.rows = append(t.rows, row)
		}
		return r.add(t)
	})
}

func (m perftestMeasure) compare(ctx context.Context, g guest) (row, error) {
	const fewestPairs = 3
	r := row{name: m.name, unit: m.unit, target: m.target}
	end := time.Now().Add(38 * time.Second)
	for pair := -1; pair < fewestPairs || time.Now().Before(end); pair++ { // the first is dropped, while code is translated
		var figures [2]float64
		for place := range figures {
			i := (pair + 1 + place) % len(figures) // each goes first in turn
			var err error
			if figures[i], err = m.run(ctx, g, []string{"pureverbs ", ""}[i]+m.line); err != nil {
				return r, err
			}
		}
		if pair >= 0 {
			r.ours, r.theirs = append(r.ours, figures[0]), append(r.theirs, figures[1])
		}
	}
	return r, nil
}

var perftestResult = regexp.MustCompile(`(?m)^ \d+ .*$`)

// run starts a server and its client, and returns the client's figure.
func (m perftestMeasure) run(ctx context.Context, g guest, line string) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// With random addresses, QEMU would translate the C libraries anew in each run.
	script := fmt.Sprintf(`
		set -- setarch -R %s -F -x 1 -p 18515
		"$@" >/dev/null &
		until grep -qs ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do kill -0 $!; done
		"$@" 127.0.0.1
		wait $!`, line)
	out, err := g.Output(ctx, "sh", "-ec", script)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", line, err)
	}
	columns := strings.Fields(string(perftestResult.Find(out)))
	if len(columns) <= m.column {
		return 0, fmt.Errorf("%s printed no result: %q", line, out)
	}
	figure, err := strconv.ParseFloat(columns[m.column], 64)
	return figure * m.scale, err
}
