//go:build lab

package interop

import (
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
)

const (
	ourPerftest = "pureverbs "
	// With random addresses, QEMU would translate the C libraries anew in each run.
	stockPerftest = "setarch -R "
)

// cmFlag returns the flag that perftest needs on iWARP, with a space before it. Elsewhere it needs none.
func cmFlag(t *testing.T) string {
	if rig.LabDevice(t).IWARP {
		return " -R"
	}
	return ""
}

// startPerftest starts a server and its client, over TCP, or through the CM with -R or -z.
func startPerftest(t *testing.T, serverLine, clientLine string) (server, client *tool) {
	t.Helper()
	words := strings.Fields(strings.TrimPrefix(serverLine, stockPerftest))
	throughCM := slices.Contains(words, "-R") || slices.Contains(words, "-z")
	if !throughCM {
		return startPair(t, serverLine, clientLine)
	}
	port := 18600 + int(portsTaken.Add(1))
	server = startTool(t, fmt.Sprintf("%s -p %d", serverLine, port))
	listening := regexp.MustCompile(fmt.Sprintf(`state LISTEN .*:%d\b`, port))
	server.until("listened", func() bool { return listening.MatchString(toolOutput(t, "rdma resource show cm_id")) })
	return server, startTool(t, fmt.Sprintf("%s -p %d 192.0.2.1", clientLine, port))
}

// runPerftest returns the output of two ends that must succeed. On a busy host the stock
// tool may say that it could not measure its clock, and print zeros. Such a run is repeated.
func runPerftest(t *testing.T, serverLine, clientLine string) (clientOut, serverOut string) {
	t.Helper()
	for range 3 {
		server, client := startPerftest(t, serverLine, clientLine)
		clientOut, serverOut = client.wants(0), server.wants(0)
		if !strings.Contains(client.stderr.String()+server.stderr.String(), "Correlation coefficient") {
			break
		}
		t.Log("the stock tool could not measure its clock")
	}
	return clientOut, serverOut
}

// resultRows returns the numbers of each line of results.
func resultRows(t *testing.T, stdout string) (rows [][]float64) {
	t.Helper()
	for _, line := range regexp.MustCompile(`(?m)^ \d+ .*$`).FindAllString(stdout, -1) {
		var row []float64
		for word := range strings.FieldsSeq(line) {
			// On a busy host the stock tool may fail to measure its clock, and print inf and -nan.
			n, err := strconv.ParseFloat(strings.Replace(word, "-nan", "nan", 1), 64)
			rig.OK(t, err)
			row = append(row, n)
		}
		rows = append(rows, row)
	}
	return rows
}

// perftestCases are command lines, each with whether ours is the server.
func perftestCases() map[string][]bool {
	client, server, both := []bool{false}, []bool{true}, []bool{false, true}
	if rig.Count(0, 1) == 0 {
		return map[string][]bool{
			"ib_write_bw -n 10 -q 4": client, "ib_read_bw -n 10 -R": server,
			"ib_send_bw -n 10 -b -R": client, "ib_atomic_bw -n 10 -b": server,
			"ib_write_lat -n 10": server, "ib_read_lat -n 10": client,
			"ib_send_lat -n 10": server, "ib_atomic_lat -n 10": client,
			"ib_send_bw -n 10 -c UD -b -R": server, "ib_send_lat -n 10 -c UD --use-srq": client,
			"ib_write_bw -n 10 -s 64 -z --flow_label 5": client,
			"ib_write_lat -n 10 -c UC":                  client, "ib_send_bw -n 10 -q 2 -s 64 --use-srq": server,
		}
	}
	cases := map[string][]bool{
		"ib_write_lat -n 10 -R": both, "ib_send_lat -n 10 -R": both,
		"ib_write_lat -D 2": both, "ib_send_lat -D 2": both,
		"ib_send_bw -s 1024 -D 2 -b": both, "ib_send_bw -s 64 -n 64 -l 16 -e": both,
		"ib_atomic_bw -n 10 -A CMP_AND_SWAP": both,
	}
	for _, verb := range []string{"write", "read", "send", "atomic"} {
		cases["ib_"+verb+"_lat -n 10"] = both
		for _, flags := range []string{"-n 10", "-n 10 -R", "-n 10 -b", "-n 10 -q 4", "-D 2 -t 8", "-n 5 -a"} {
			cases["ib_"+verb+"_bw "+flags] = both
		}
	}
	for _, flags := range []string{"-c UC", "-c UD", "--use-srq", "-c UD --use-srq", "-c UD -R"} {
		cases["ib_send_bw -n 10 -s 1024 "+flags], cases["ib_send_lat -n 10 "+flags] = both, both
	}
	for _, line := range []string{
		"ib_write_bw -n 10 -c UC", "ib_write_lat -n 10 -c UC", "ib_send_bw -n 5 -c UD -a", "ib_send_lat -n 5 -c UD -a",
		"ib_send_bw -n 10 -c UD -b -q 2", "ib_send_bw -n 10 -s 64 -q 4 --use-srq", "ib_send_bw -n 10 -R --use-srq",
		"ib_send_bw -n 10 -c UD -R -b -q 2",
		"ib_write_bw -n 10 -z", "ib_send_lat -n 10 -z", "ib_write_bw -n 10 --reversed", "ib_send_bw -n 10 --reversed",
		"ib_write_bw -n 10 -q 2 --mr_per_qp --perform_warm_up", "ib_send_bw -n 16 -s 64 --recv_post_list 4",
	} {
		cases[line] = both
	}
	// A stock server posts too few receives for this line, and hangs even opposite a stock client.
	cases["ib_send_bw -n 10 -s 64 -c UC --use-srq -q 4"] = server
	delete(cases, "ib_atomic_bw -n 5 -a")
	return cases
}

// iwarpPerftestCases are perftestCases for iWARP. There a stock ib_send_bw waits for credits, and
// sends more than -r messages only if it gets them.
func iwarpPerftestCases() map[string][]bool {
	lines := []string{
		"ib_write_bw -n 10", "ib_read_bw -n 10", "ib_send_bw -n 60 -r 9 -s 64 -q 3",
		"ib_write_lat -n 10", "ib_read_lat -n 10", "ib_send_lat -n 10",
	}
	if rig.Count(0, 1) == 1 {
		lines = append(lines,
			"ib_write_bw -n 10 -b -q 3", "ib_write_bw -D 2 -t 8", "ib_write_bw -n 5 -a", "ib_write_lat -D 2",
			"ib_read_bw -n 10 -b -q 3", "ib_read_bw -D 2 -t 8", "ib_read_bw -n 5 -a", "ib_send_lat -D 2",
			"ib_send_bw -n 10", "ib_send_bw -n 6 -a", "ib_send_bw -D 2 -t 8 -r 16", "ib_send_bw -n 200 -r 8 -s 64",
			"ib_send_bw -n 200 -r 16 -s 64 -l 4", "ib_send_bw -n 50 -r 8 -b -q 4", "ib_send_bw -n 50 -r 8 --use-srq")
	}
	cases := map[string][]bool{}
	for _, line := range lines {
		cases[line+" -R"] = []bool{false, true}
	}
	return cases
}

func TestPerftestOppositeStock(t *testing.T) {
	cases := perftestCases()
	if rig.LabDevice(t).IWARP {
		cases = iwarpPerftestCases()
	}
	for _, line := range slices.Sorted(maps.Keys(cases)) {
		for _, weServe := range cases[line] {
			role, ends := "client", [2]string{stockPerftest, ourPerftest}
			if weServe {
				role, ends = "server", [2]string{ourPerftest, stockPerftest}
			}
			t.Run(line+" as "+role, func(t *testing.T) {
				client, server := runPerftest(t, ends[0]+line+" -F", ends[1]+line+" -F")
				comparePerftest(t, line, client, server)
			})
		}
	}
}

// comparePerftest checks the output of two ends against each other, one being stock.
func comparePerftest(t *testing.T, line, client, server string) {
	has := func(s string) bool { return strings.Contains(line, s) }
	got, theirs := resultRows(t, client), resultRows(t, server)
	want := 1
	if has(" -a") {
		want = map[bool]int{false: 23, true: 12}[has("-c UD")] // a datagram stops at the MTU
	}
	if len(got) != want {
		t.Fatalf("the client printed %d results, want %d", len(got), want)
	}
	last := got[len(got)-1]
	if last[1] < 5 || last[3] <= 0 && !has("atomic_bw") {
		t.Errorf("the client's result is %v", last)
	}
	if has("read_lat") || has("atomic_lat") {
		return // the server prints none
	}
	columns := regexp.MustCompile(`(?m)^ #bytes.*$|^ {20}.*Test$|` +
		`^ (Mtu|CQ Moderation|Number of qps|Connection type) .*$`)
	a, b := columns.FindAllString(client, -1), columns.FindAllString(server, -1)
	if !slices.Equal(a, b) {
		t.Errorf("the headings differ:\n%q\n%q", a, b)
	}
	if len(theirs) == 0 || len(theirs[0]) != len(last) {
		t.Fatalf("the server's results are %v, and the client's %v", theirs, got)
	}
	same := 2 // the size and the count
	switch {
	case has("_bw") && (!has("send") || has(" -b") && !has(" -D")):
		same = len(last) // the figures have crossed the wire
	case has(" -D"):
		same = 1
	}
	for i, value := range theirs[len(theirs)-1][:same] {
		if math.Abs(value-last[i]) > 0.011 {
			t.Errorf("the server's last result is %v, and the client's %v", theirs[len(theirs)-1], last)
		}
	}
}

func TestPerftestVerifiesOnTheKernel(t *testing.T) {
	lines := []string{
		"ib_write_bw -b -q 2 -s 100 -I 100", "ib_read_bw -R -s 5K", "ib_send_bw -c UD -s 100 -I 100",
		"ib_send_bw -e -s 1K -l 10", "ib_atomic_bw -A CMP_AND_SWAP", "ib_write_bw -c UC -s 5K",
		"ib_send_bw --use-srq -R -q 3 -s 100",
	}
	device := rig.LabDevice(t)
	if device.IWARP {
		lines = []string{
			"ib_write_bw -R -b -q 2 -s 100K", "ib_read_bw -R -s 5K", "ib_send_bw -R -b -q 2 -r 4 -e -s 80 -I 80",
			"ib_send_bw -R -r 1 -s 5K", "ib_send_bw -R -r 10 -l 5 -s 100", "ib_send_bw -R --use-srq -r 3 -s 100",
			"ib_send_lat -R -r 1", "ib_write_lat -R",
		}
	}
	for _, line := range lines[:rig.Count(3, len(lines))] {
		line += " -n 100 --loopback --verify"
		if device.InfiniBand() && strings.Contains(line, " -R ") { // its GIDs hold no IP address
			line += " " + rig.LabAddr.String()
		}
		out := toolOutput(t, "env GOMAXPROCS=1 pureverbs "+line)
		if !strings.Contains(out, "Data verified") {
			t.Errorf("%s printed %s", line, out)
		}
	}
}

func TestPerftestFailures(t *testing.T) {
	t.Run("killed-server", func(t *testing.T) {
		line := "ib_send_lat -D 60" + cmFlag(t)
		server, client := startPerftest(t, stockPerftest+line, ourPerftest+line)
		client.untilPrinted("#bytes")
		server.signal(os.Kill)
		client.wants(1, "the peer hung up")
	})
	t.Run("interrupt", func(t *testing.T) {
		before := toolOutput(t, "rdma resource")
		line := ourPerftest + "ib_write_bw -R -s 1K -t 4 --run_infinitely"
		server, client := startPerftest(t, line, line)
		client.untilPrinted("#bytes")
		client.signal(os.Interrupt)
		client.wants(1, "interrupt")
		server.wants(1, "the peer hung up")
		rig.Eventually(t, "the kernel holds what it did before", func() bool {
			return toolOutput(t, "rdma resource") == before
		})
	})
	t.Run("lost-datagrams", func(t *testing.T) {
		skipWithoutUD(t)
		server, _ := startPerftest(t, ourPerftest+"ib_send_bw -c UD -e -n 20 --timeout 0",
			stockPerftest+"ib_send_bw -F -c UD -n 15")
		server.wants(1, "5 of 20 messages were lost")
	})
	t.Run("limits", func(t *testing.T) {
		startTool(t, ourPerftest+"ib_write_bw --use_hugepages -s 8M -q 64"+cmFlag(t)).wants(1, "huge pages")
		device := rig.LabDevice(t)
		limit := fmt.Sprintf("the limit of %s is %d", device.Name, device.Limits.MaxReadDepth)
		startTool(t, ourPerftest+"ib_read_bw -o 250 -s 64 -n 5 --loopback"+cmFlag(t)).wants(0, limit)
	})
}

func TestSymlinks(t *testing.T) {
	binary, err := exec.LookPath("pureverbs")
	rig.OK(t, err)
	dir := t.TempDir()
	for name, c := range map[string][2]string{
		"ibv_ud_pingpong": {" -h", "unreliable datagrams"},
		"ibv_devinfo":     {" --js", `"version": 1`},
		"ib_send_lat":     {" --loop -n 5" + cmFlag(t), "t_typical"},
	} {
		link := filepath.Join(dir, name)
		rig.OK(t, os.Symlink(binary, link))
		out := toolOutput(t, link+c[0])
		if !strings.Contains(out, c[1]) {
			t.Errorf("%s printed %q", name, out)
		}
	}
}
