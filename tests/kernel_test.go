//go:build linux

package tests

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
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

// TestKernel runs every guest package on every kernel, as the subtests
// TestKernel/<kernel>/<suite>/<Test>/<Sub>, and then the tests between the two
// guests, as TestKernel/link/<Test>.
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
	r.run.pin(1, append(lab.Kernels(), linkTests))
	r.run.pin(2, suiteNames)

	link := lab.NewLink()
	var stations [2]*station
	for i, kernel := range lab.Kernels() {
		stations[i] = &station{config: lab.Config{Kernel: kernel, Bin: r.bin, Link: link.Ends[i]}}
		defer stations[i].shutDown()
	}

	// With t.Parallel, the kernels would start only after the link's tests.
	var wg sync.WaitGroup
	atOnce := flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int)
	if full() && runtime.NumCPU() < 4 { // the soaks keep both CPUs of a guest busy, and crawl if they must share
		atOnce = 1
	}
	turns := make(chan struct{}, atOnce)
	for _, st := range stations {
		if kernel := st.config.Kernel; r.run.reaches(t.Name(), kernel) {
			turns <- struct{}{}
			wg.Go(func() {
				defer func() { <-turns }()
				t.Run(kernel, func(t *testing.T) { r.runSuites(t, st, suites) })
			})
		}
	}
	wg.Wait()
	// These come last, since they leave a second device in each guest.
	if slices.ContainsFunc(linkCases, func(c linkCase) bool { return r.run.reaches(t.Name(), linkTests, c.name) }) {
		t.Run(linkTests, func(t *testing.T) { r.runLink(t, link, stations) })
	}
	if r.tests.Load() == 0 && !t.Failed() && len(r.skip) == 0 {
		t.Errorf("no guest test ran: the kernels are %v, and the suites are %v", lab.Kernels(), suiteNames)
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
