package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pureverbs/pureverbs/cmd/pureverbs/internal/top"
	"github.com/pureverbs/pureverbs/internal/kernel"
)

func TestTopFollowsAPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newSysfsHost()
		const port = "class/infiniband/mlx5_0/ports/1/"
		h.put(port, "counters/port_xmit_data=1000", "counters/port_rcv_data=9000", "counters/port_rcv_errors=65535",
			"counters/port_xmit_wait=N/A (no PMA)", "hw_counters/packet_seq_err=4294967295",
			"hw_counters/rnr_nak_retry_err=1", "hw_counters/out_of_buffer=1", "hw_counters/np_cnp_sent=1")
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			time.Sleep(time.Second)
			h.put(port, "counters/port_xmit_data=250001000", "counters/port_rcv_data=10",
				"hw_counters/packet_seq_err=2", "hw_counters/rnr_nak_retry_err=5", "hw_counters/out_of_buffer=3",
				"hw_counters/np_cnp_sent=10")
			time.Sleep(2 * time.Second)
			h.list()
			time.Sleep(2 * time.Second)
			h.list(kernel.Device{Name: "mlx5_0", Index: 8})
			time.Sleep(2 * time.Second)
			cancel()
		}()
		status, stdout, stderr := h.run(ctx, "top -i 2")
		lines := slices.Collect(strings.Lines(stdout))
		if status != exitOK || len(lines) != 3 {
			t.Fatalf("status %d, stdout %q, stderr %q", status, stdout, stderr)
		}
		for i, wants := range [][]string{
			{
				`{"version":1,`, `"seconds":2,"tx_bytes":1000000000,"rx_bytes":40,"tx_gbps":4,`, `"tx_packets":null`,
				`"retries":7,"drops":2,"congestion":9,"xmit_wait":null`, `"reset":["counters/port_rcv_data"]`,
				`"stuck":["counters/port_rcv_errors"]`, "cannot list the QPs",
			},
			{`"ports":[]`, `"gone":["mlx5_0"]`},
			{`"seconds":0,"tx_bytes":null`},
		} {
			for _, want := range wants {
				if !strings.Contains(lines[i], want) {
					t.Errorf("line %d lacks %s: %s", i, want, lines[i])
				}
			}
		}
		var sample top.Sample
		if err := json.Unmarshal([]byte(lines[0]), &sample); err != nil {
			t.Fatal(err)
		}
		screen := strings.Join(strings.Fields(strings.Join(topLines(sample), " ")), " ")
		for _, want := range []string{"mlx5_0/1 ACTIVE 4.000 0.000 - - 3.5 1 4.5 -", "out_of_buffer rose by 2"} {
			if !strings.Contains(screen, want) {
				t.Errorf("the screen lacks %q: %s", want, screen)
			}
		}
	})
}

func TestTopFlags(t *testing.T) {
	status, stdout, stderr := runOn(t, "top -d sim0 -c 2 -i 10ms --no-processes")
	if status != exitOK || strings.Count(stdout, `"processes":null}`+"\n") != 2 {
		t.Errorf("status %d, stdout %q, stderr %q", status, stdout, stderr)
	}
	for line, want := range map[string]int{"top -i 1ms": exitUsage, "top -c -1": exitUsage, "top": exitFailure} {
		status, _, stderr := runOn(t, line)
		if status != want {
			t.Errorf("%s: status %d, stderr %q", line, status, stderr)
		}
	}
}

func TestTopShowsASimulatedPort(t *testing.T) {
	for _, device := range []string{"sim0", "simefa0"} {
		_, stdout, stderr := runOn(t, "top -c 1 -i 10ms -d "+device)
		if !strings.Contains(stdout, `"state":"ACTIVE","rate_gbps":100,`) {
			t.Errorf("%s: stdout %q, stderr %q", device, stdout, stderr)
		}
	}
}

func TestTopEscapesAndFits(t *testing.T) {
	const odd = "a\x1b[2J\u009b\n"
	sample := top.Sample{
		Ports:     []top.Port{{Device: odd, Interface: odd, FromInterface: true}},
		Processes: []top.Process{{PID: 7, Name: odd, Devices: []string{odd}}},
		Gone:      []string{odd},
	}
	var b strings.Builder
	err := new(topFlags).print(&output{w: &b}, sample)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{strings.TrimSpace(b.String()), strings.Join(topLines(sample), "")} {
		if strings.ContainsAny(text, "\x1b\u009b\n") || strings.Count(text, "[2J") < 5 {
			t.Errorf("printed %q", text)
		}
	}
	got := repaint([]string{"abcdefghij", "b", "c", "d"}, 7, 3)
	if got != "\x1b[H\x1b[Kabcdefg\n\x1b[K(3 more\n\x1b[J" {
		t.Errorf("painted %q", got)
	}
}
