//go:build linux

package tests

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/pureverbs/pureverbs/tests/lab"
)

func full() bool { return os.Getenv("PUREVERBS_FULL") == "1" }

func needLab(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves the lab out")
	}
	if err := lab.Check(); err != nil {
		t.Fatalf("%v; -short leaves the lab out", err)
	}
}

func newBin(t *testing.T) *lab.Bin {
	t.Helper()
	bin, err := lab.NewBin()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { bin.Close() })
	return bin
}

// mostGuests is how many guests may be alive at once.
const mostGuests = 2

// guestsAtOnce is mostGuests, unless -parallel allows fewer.
func guestsAtOnce() int {
	parallel := flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int)
	return min(mostGuests, parallel)
}

// TestKernel runs the guest packages as the subtests TestKernel/<guest>/<suite>/<Test>/<Sub>. The
// guests with rxe come first, then the tests between those two, as TestKernel/link/<Test>, and then
// the guests with an emulated card or with Soft-iWARP.
func TestKernel(t *testing.T) {
	needLab(t)
	watchSources(t)
	suites := findSuites(t)
	r := &runner{
		bin: newBin(t), built: map[string]error{}, coverFlags: coverFlags(t),
		run:  parseFilter(flag.Lookup("test.run").Value.String()),
		skip: parseFilter(flag.Lookup("test.skip").Value.String()),
	}
	var suiteNames []string
	for _, s := range suites {
		suiteNames = append(suiteNames, s.name)
	}
	link := lab.NewLink()
	var linked [2]*station
	for i, kernel := range lab.Kernels() {
		linked[i] = &station{name: kernel, config: lab.Config{Kernel: kernel, Bin: r.bin, Link: link.Ends[i]}}
		defer linked[i].shutDown()
	}
	cards, siws := cardStations(r.bin), siwStations(r.bin)
	var guestNames []string
	for _, st := range slices.Concat(linked[:], cards, siws) {
		guestNames = append(guestNames, st.name)
	}
	r.run.pin(1, append(slices.Clone(guestNames), linkTests))
	r.run.pin(2, suiteNames)

	atOnce := guestsAtOnce()
	takeTurns := full() && runtime.NumCPU() < 4 // the soaks keep both CPUs of a guest busy, and crawl if they share
	if takeTurns {
		r.runStations(t, linked[:], 1, suites)
	} else {
		r.runStations(t, linked[:], atOnce, suites)
	}
	// These come after the suites, since they leave a second device in each guest.
	if slices.ContainsFunc(linkCases, func(c linkCase) bool { return r.run.reaches(t.Name(), linkTests, c.name) }) {
		t.Run(linkTests, func(t *testing.T) { r.runLink(t, link, linked) })
	}
	for _, st := range linked {
		st.shutDown()
	}
	if takeTurns {
		r.runStations(t, cards, atOnce, suites)
		r.runStations(t, siws, 1, suites)
	} else {
		r.runStations(t, slices.Concat(cards, siws), atOnce, suites)
	}

	if r.tests.Load() == 0 && !t.Failed() && len(r.skip) == 0 {
		t.Errorf("no guest test ran: the guests are %v, and the suites are %v", guestNames, suiteNames)
	}
}

func TestMain(m *testing.M) {
	status := m.Run()
	if err := mergeCoverage(); err != nil {
		fmt.Fprintln(os.Stderr, "merge the guests' coverage:", err)
		status = 1
	}
	os.Exit(status)
}
