//go:build lab

package interop

// These tests run command lines from public health checks, guides and test suites, and take from
// the output the fields that those scripts take. Where a script looks only at the exit status, the
// test reads the result as well.
//
// A line differs from its source only where the lab forces it:
//   - The device, GID index, address and port are the lab's.
//   - Counts, durations, queue depths and the largest sizes are smaller, since an emulated machine
//     moves a few megabytes a second. That adds -n or -t to some lines.
//   - The lab has no GPU and one NUMA node, so --use_cuda, --use_rocm and numactl are left out.

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
)

// The sources of the lines.
const (
	// A cloud vendor's node health checks.
	azureChecks = "https://github.com/Azure/azurehpc-health-checks/tree/0078044d3a/customTests"
	// An earlier form of the same.
	azureFirstCheck = "https://github.com/Azure/azurehpc-health-checks/pull/15"
	// A cloud vendor's checks of a cluster's bandwidth and latency.
	oracleBandwidth = "https://github.com/oracle-quickstart/oci-hpc/blob/1492d2d8c5/scripts/ib_write_bw.sh"
	oracleLatency   = "https://github.com/oracle-quickstart/oci-hpc/blob/339c7e7618/scripts/ib_write_lat.sh"
	// A suite that validates nodes, in ib_loopback_performance.py.
	superBench = "https://github.com/microsoft/superbenchmark/tree/0760376c96/superbench/benchmarks/micro_benchmarks"
	// A GPU vendor's suite that validates clusters.
	amdSuite = "https://github.com/ROCm/cvs/blob/1295dcbb4a/cvs/lib/ibperf_lib.py"
	// The quick start of NVIDIA's Kubernetes operator, in sriov-network-rdma.rst.
	nvidiaOperator = "https://github.com/Mellanox/network-operator-docs/tree/30caa73c23/docs/quick-start"
	// A test suite for distributions.
	avocadoSuite = "https://github.com/avocado-framework-tests/avocado-misc-tests/tree/5d7a7348f8/io/net/infiniband"
	// A cloud vendor's test suite for distributions.
	lisaSuite = "https://github.com/microsoft/lisa/blob/01772e68cb/lisa/features/infiniband.py"
	// The kernel's own tests, in rxe_rping_between_netns.sh.
	kernelSelftests = "https://github.com/torvalds/linux/tree/0eaed89c18/tools/testing/selftests/rdma"
	// The examples of a distribution's manual.
	ubuntuManual = "https://manpages.ubuntu.com/manpages/noble/man1/ib_read_bw.1.html"
	// A guide for operators of RoCE hosts.
	roceCheatsheet = "https://losslessnetwork.com/learn/production-operations/roce-cheatsheet"
	// A script that sets a card up for a test.
	cardSetup = "https://github.com/kidfang/ipmitest/blob/HEAD/iperf/mlnx_ib_set.sh"
)

// A scriptLine is a command with two ends. In it, $DEV and $GID stand for the lab's.
type scriptLine struct {
	source string
	line   string
	server string     // the server's line, if it differs
	read   scriptRead // of the client's output
	both   bool       // the script reads the server's output too
	quick  bool       // make test runs it, with ours as the client
	card   bool       // it needs a card: it sends every size up to 8 MiB, which takes Soft-RoCE too long
}

// A scriptRead takes from a tool's output what a script would, and checks it.
type scriptRead func(t *testing.T, line, output string)

var scriptLines = []scriptLine{
	{source: azureChecks, read: azureBandwidth, quick: true,
		line: "ib_write_bw -s 16384 -D 2 -x $GID -F --report_gbits --perform_warm_up -d $DEV -q 2 -t 8"},
	{source: azureChecks, read: azureBandwidth,
		line: "ib_write_bw -s 16384 -x $GID -F --report_gbits --perform_warm_up -d $DEV -n 10"},
	{source: azureFirstCheck, read: azureBandwidth,
		line: "ib_write_bw -s 16384 -D 2 -x $GID -F --report_gbits -d $DEV -t 8"},
	{source: oracleBandwidth, read: bandwidthAndCPU, quick: true, server: "ib_write_bw -d $DEV -a -F",
		line: "ib_write_bw -d $DEV -F -D 2 --cpu_util --report_gbits -t 8"},
	{source: oracleLatency, read: latencyOf(8), quick: true, line: "ib_write_lat -F -x $GID -s 8 -n 10 -d $DEV"},
	{source: superBench, read: bandwidthOf(16384), line: "ib_write_bw -s 16384 -F --iters=10 -d $DEV -x $GID"},
	{source: superBench, read: bandwidthOf(16384), line: "ib_read_bw -s 16384 -F --iters=10 -d $DEV -x $GID"},
	{source: superBench, read: bandwidthOf(16384), line: "ib_send_bw -s 16384 -F --iters=10 -d $DEV -x $GID"},
	{source: amdSuite, read: withoutAlarm(bandwidthOf(16384)), both: true,
		line: "ib_write_bw -d $DEV -x $GID --report_gbits -b -F -D 2 -s 16384 -q 8 -t 2"},
	{source: amdSuite, read: withoutAlarm(latencyOf(64)), both: true, quick: true,
		line: "ib_send_lat -d $DEV -x $GID --report_gbits -F -s 64 -n 10"},
	{source: nvidiaOperator, read: bandwidthOf(8 << 20), card: true,
		line: "ib_write_bw -d $DEV -R -a --report_gbits -n 5"},
	{source: ubuntuManual, read: latencyOf(32), line: "ib_read_lat -s 32 -n 10"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_send_bw -d $DEV -i 1 -S 2 -n 10"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_send_bw -d $DEV -i 1 -t 1024 -n 10"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_read_bw -d $DEV -i 1 -l 4 -n 8"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_read_bw -d $DEV -i 1 -Q 5 -n 10"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_read_bw -d $DEV -i 1 -R -T 128 -n 10", quick: true},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_read_bw -d $DEV -i 1 -R -N -n 10"},
	{source: avocadoSuite, read: bandwidthOf(65536), line: "ib_read_bw -d $DEV -i 1 -R -z -n 10"},
	{source: avocadoSuite, read: bandwidthOf(8), line: "ib_atomic_bw -d $DEV -i 1 -m 1024 -n 10"},
	{source: avocadoSuite, read: latencyOf(2), line: "ib_read_lat -d $DEV -i 1 -S 2 -n 10"},

	{source: avocadoSuite, read: pingpongRate, line: "ibv_rc_pingpong -d $DEV -g $GID -i 1 -r 2000 -n 10"},
	{source: avocadoSuite, read: pingpongRate, line: "ibv_uc_pingpong -d $DEV -g $GID -i 1 -l 2 -n 10"},
	{source: avocadoSuite, read: pingpongRate, line: "ibv_ud_pingpong -d $DEV -g $GID -i 1 -s 1024 -e -n 10"},
	{source: avocadoSuite, read: pingpongRate, line: "ibv_srq_pingpong -d $DEV -g $GID -i 1 -q 10 -n 20"},

	{source: kernelSelftests, read: pingsOf(3), line: "rping -d -v -C 3", server: "rping -v", quick: true},
	{source: avocadoSuite, read: pingsOf(5), line: "rping -v -C 5 -S 1024 -d"},
	{source: avocadoSuite, read: pingsOf(20), line: "rping -v -C 20 -S 1024"},
}

func TestScriptLines(t *testing.T) {
	skipByHand(t)
	device := rig.LabDevice(t)
	full := rig.Count(0, 1) == 1
	if !full && !device.Software() {
		t.Skip("on a card these run only with PUREVERBS_FULL")
	}
	for _, c := range scriptLines {
		if !full && !c.quick || c.card && device.Software() {
			continue
		}
		t.Run(c.line+" as client", func(t *testing.T) { c.run(t, stockPerftest, ourPerftest) })
		if full {
			t.Run(c.line+" as server", func(t *testing.T) { c.run(t, ourPerftest, stockPerftest) })
		}
	}
}

// run leads each end's line with a prefix, which chooses our tool or the stock one.
func (c scriptLine) run(t *testing.T, serverPrefix, clientPrefix string) {
	t.Log("from", c.source)
	names := labNames(t)
	serverLine := serverPrefix + names.Replace(cmp.Or(c.server, c.line))
	clientLine := clientPrefix + names.Replace(c.line)
	if strings.HasPrefix(c.line, "rping") {
		_, flags := startRping(t, serverLine, "192.0.2.1") // the scripts do not ask how it ends
		c.read(t, c.line, toolOutput(t, clientLine+flags))
		return
	}
	client, server := runPerftest(t, serverLine, clientLine) // a pingpong starts in the same way
	c.read(t, c.line, client)
	if c.both {
		c.read(t, c.line, server)
	}
}

// labNames fills in a line or a pattern.
func labNames(t *testing.T) *strings.Replacer {
	device := rig.LabDevice(t)
	return strings.NewReplacer("$DEV", device.Name, "$GID", fmt.Sprint(device.GID.Index), "$NET", device.Interface)
}

// pickNumbers returns the fields of the pattern's first group, which must be that many finite numbers,
// none of them negative.
func pickNumbers(t *testing.T, output, pattern string, count int) []float64 {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	var numbers []float64
	for field := range strings.FieldsSeq(match[1]) {
		n, err := strconv.ParseFloat(field, 64)
		if err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
			t.Fatalf("%q has the field %q, which is no sane number", match[1], field)
		}
		numbers = append(numbers, n)
	}
	if len(numbers) != count {
		t.Fatalf("%q has %d fields, want %d", match[1], len(numbers), count)
	}
	return numbers
}

// checkBandwidthRow holds the average to the size and the message rate. A slow guest may round the
// average itself to zero.
func checkBandwidthRow(t *testing.T, line string, row []float64) {
	t.Helper()
	size, count, average, mpps := row[0], row[1], row[3], row[4]
	unit := float64(1 << 20)
	if strings.Contains(line, "--report_gbits") {
		unit = 1e9 / 8
	}
	want := size * mpps * 1e6 / unit
	rounding := 0.011 + size/unit // the rate is printed to one message a second
	if count == 0 || average+mpps == 0 || math.Abs(average-want) > rounding+want/50 {
		t.Errorf("the result is %v, want messages and an average near %.2f", row, want)
	}
}

// bandwidthOf reads the row of five fields that starts with a size.
func bandwidthOf(size int) scriptRead {
	return func(t *testing.T, line, output string) {
		checkBandwidthRow(t, line, pickNumbers(t, output, fmt.Sprintf(`^( %d\s.*)`, size), 5))
	}
}

// azureBandwidth takes the first line that has the size anywhere in it for the result.
func azureBandwidth(t *testing.T, line, output string) {
	checkBandwidthRow(t, line, pickNumbers(t, output, `^(.*16384.*)`, 5))
}

// bandwidthAndCPU reads the line below the one with MsgRate, which ends with a percentage.
func bandwidthAndCPU(t *testing.T, line, output string) {
	row := pickNumbers(t, output, `MsgRate.*\n(.*)`, 6)
	checkBandwidthRow(t, line, row)
	if row[5] > 100 {
		t.Errorf("the CPU was %v%% busy", row[5])
	}
}

// latencyOf reads the row of nine fields that starts with a size and a count of 10.
func latencyOf(size int) scriptRead {
	return func(t *testing.T, _, output string) {
		row := pickNumbers(t, output, fmt.Sprintf(`^( %d\s+10\s.*)`, size), 9)
		least, most, average := row[2], row[3], row[5]
		if least == 0 || average < least || average > most {
			t.Errorf("the result is %v, want an average between a positive minimum and the maximum", row)
		}
	}
}

// withoutAlarm also looks for the words that a script takes for a failure, wherever they stand.
func withoutAlarm(read scriptRead) scriptRead {
	return func(t *testing.T, line, output string) {
		read(t, line, output)
		alarm := regexp.MustCompile(`(?i).*(error|fail).*`).FindString(output)
		if alarm != "" {
			t.Errorf("a script would take %q for a failure", alarm)
		}
	}
}

func pingpongRate(t *testing.T, _, output string) {
	pickNumbers(t, output, `^\d+ bytes in .* = (\S+) Mbit/sec`, 1)
	if pickNumbers(t, output, `^\d+ iters in .* = (\S+) usec/iter`, 1)[0] == 0 {
		t.Error("a round trip took no time")
	}
}

// pingsOf counts the pings that a client prints.
func pingsOf(count int) scriptRead {
	return func(t *testing.T, _, output string) {
		got := strings.Count(output, "ping data: rdma-ping-")
		if got != count {
			t.Errorf("the client printed %d pings, want %d", got, count)
		}
	}
}

// TestScriptQueries runs the lines that have one end. $NET stands for the lab's network interface.
func TestScriptQueries(t *testing.T) {
	names := labNames(t)
	for _, c := range []struct {
		source, line string
		patterns     []string
	}{
		{nvidiaOperator, "ibv_devices", []string{`\A.*\n.*\n\s*$DEV\s`}},
		{oracleBandwidth, "ibv_devinfo", []string{`^hca_id:\s+$DEV$`, `^\s+state:\s+PORT_ACTIVE`}},
		{lisaSuite, "ibv_devinfo -d $DEV", []string{
			`^hca_id:\s*$DEV$`, `node_guid:\s*[0-9a-f]{4}(:[0-9a-f]{4}){3}$`, `link_layer:\s*(InfiniBand|Ethernet)$`,
		}},
		{roceCheatsheet, "ibstat", []string{`^CA '$DEV'$`, `^\s+Port 1:$`, `^\s+State: Active$`, `^\s+Rate: [1-9]`}},
		{cardSetup, "ibstat $DEV", []string{`^\s+Port GUID: 0x[0-9a-f]{16}$`}},
		{cardSetup, "ibdev2netdev", []string{`^$DEV port 1 ==> $NET \(Up\)$`}},
	} {
		t.Run(c.line, func(t *testing.T) {
			t.Log("from", c.source)
			if strings.HasPrefix(c.line, "ibstat") {
				rig.NotOnIWARP(t, "entry in our ibstat or the stock one")
			}
			output := toolOutput(t, "pureverbs "+names.Replace(c.line))
			for _, pattern := range c.patterns {
				pattern = names.Replace(pattern)
				if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
					t.Errorf("nothing matches %s", pattern)
				}
			}
		})
	}
}
