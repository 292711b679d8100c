//go:build linux

package tests

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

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
// TestKernel/<kernel>/<suite>/<Test>/<Sub>.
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
	r.run.pin(1, lab.Kernels())
	r.run.pin(2, suiteNames)

	for _, kernel := range lab.Kernels() {
		if !r.run.reaches(t.Name(), kernel) {
			continue
		}
		t.Run(kernel, func(t *testing.T) {
			defer r.shutDown()
			for _, s := range suites {
				path := []string{"TestKernel", kernel, s.name}
				if r.run.reaches(path...) && (full() || s.byDefault(kernel) || r.run.names(2, s.name)) {
					t.Run(s.name, func(t *testing.T) { r.runSuite(t, kernel, s, path) })
				}
			}
		})
	}
	if r.tests == 0 && !t.Failed() && len(r.skip) == 0 {
		t.Errorf("no guest test ran: the kernels are %v, and the suites are %v", lab.Kernels(), suiteNames)
	}
}

// runner holds what the suites share.
type runner struct {
	bin        *lab.Bin
	built      map[string]error
	coverFlags []string
	run, skip  filter
	guest      *lab.Guest
	tests      int
}

func (r *runner) shutDown() {
	if r.guest != nil {
		r.guest.Close()
		r.guest = nil
	}
}

func (r *runner) buildOnce(name string, build func() error) error {
	err, done := r.built[name]
	if !done {
		err = build()
		r.built[name] = err
	}
	return err
}

// prepare builds the suite while the guest boots, and returns the program's name.
func (r *runner) prepare(t *testing.T, kernel string, s suite) string {
	ctx := t.Context()
	program, flags := s.pkg.name+".test", r.coverFlags
	if s.race {
		program, flags = s.pkg.name+"-race.test", []string{"-race"}
	}
	built := make(chan error, 1)
	go func() {
		err := r.buildOnce(program, func() error { return r.bin.GoTest(ctx, program, s.pkg.ImportPath, flags...) })
		if err == nil {
			err = r.buildOnce("pureverbs", func() error { return r.bin.Standard(ctx, r.coverFlags...) })
		}
		built <- err
	}()
	var bootErr error
	if r.guest == nil {
		r.guest, bootErr = lab.Boot(ctx, lab.Config{Kernel: kernel, Bin: r.bin})
	}
	if err := <-built; err != nil {
		t.Fatal(err)
	}
	if bootErr != nil {
		t.Fatal(bootErr)
	}
	return program
}

func (r *runner) runSuite(t *testing.T, kernel string, s suite, path []string) {
	program := r.prepare(t, kernel, s)
	limit := suiteLimit(t)
	run, skip := r.run.below(path...), r.skip.below(path...)
	var output bytes.Buffer
	cmd := lab.Cmd{
		// One pipe for both streams keeps a panic next to the test that caused it.
		Args: []string{
			"sh", "-c", `exec "$@" 2>&1`, "sh", program, "-test.v=test2json", "-test.paniconexit0",
			"-test.timeout=" + limit.String(), "-test.run=" + run, "-test.skip=" + skip,
		},
		Dir: s.pkg.dir, Env: slices.Clone(s.env), Stdout: &output,
	}
	if full() && s.name == s.pkg.name { // under emulation, a variant's soaks would take hours
		cmd.Env = append(cmd.Env, "PUREVERBS_FULL=1")
	}
	if len(r.coverFlags) > 0 {
		dir := coverDir(t, r.guest)
		defer collectCoverage(t, dir)
		cmd.Env = append(cmd.Env, "GOCOVERDIR="+dir)
		if !s.race {
			cmd.Args = append(cmd.Args, "-test.gocoverdir="+dir)
		}
	}

	// The guest's own timeout comes first, since it prints every goroutine.
	ctx, cancel := context.WithTimeout(t.Context(), limit+grace)
	defer cancel()
	runErr := r.guest.Run(ctx, cmd)
	results, err := parseResults(t.Context(), output.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	r.tests += len(results.children)
	results.report(t)
	if runErr != nil {
		t.Errorf("%s: %v", program, errors.Unwrap(runErr))
	} else if len(results.children) == 0 {
		if run == "" && skip == "" {
			t.Errorf("%s ran no tests", s.pkg.ImportPath)
		} else {
			t.Skip("no test matches the filter")
		}
	}
	if t.Failed() && (!r.guest.Alive() || results.cutShort()) {
		// Cleanups did not run, so the next suite gets a fresh guest.
		t.Cleanup(r.shutDown)
	}
}

// grace is the time that a guest gets to report its own timeout.
const grace = 20 * time.Second

// suiteLimit ends a suite early enough for its output to survive go test's -timeout.
func suiteLimit(t *testing.T) time.Duration {
	limit := 8 * time.Minute
	if full() {
		limit = 2 * time.Hour
	}
	if deadline, ok := t.Deadline(); ok {
		left := time.Until(deadline)
		limit = min(limit, max(left-grace, left/2, time.Second))
	}
	return limit.Round(time.Second)
}

func TestMain(m *testing.M) {
	status := m.Run()
	if err := mergeCoverage(); err != nil {
		fmt.Fprintln(os.Stderr, "merge the guests' coverage:", err)
		status = 1
	}
	os.Exit(status)
}
