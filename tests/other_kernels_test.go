//go:build linux

package tests

import (
	"errors"
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/lab"
	"github.com/pureverbs/pureverbs/tests/lab/connectx"
)

// TestOtherKernels runs the conformance suite on the oldest kernel that mlx5 supports, and on the newest that Debian
// has. Its subtests are TestOtherKernels/<guest>.
func TestOtherKernels(t *testing.T) {
	if !full() {
		t.Skip("only PUREVERBS_FULL=1 fetches kernels from other suites of Debian")
	}
	needLab(t)
	watchSources(t)
	r := &runner{bin: newBin(t), built: map[string]error{}}
	conformance := suiteNamed(t, "conformance")

	card := []connectx.Options{{}}
	stations := []*station{
		{name: "5.10-connectx", config: lab.Config{Kernel: lab.OldestKernel, Cards: card}},
		{name: "5.10-connectx-ib", config: lab.Config{Kernel: lab.OldestKernel, Cards: card, InfiniBand: true}},
		{name: "newest", config: lab.Config{Kernel: lab.NewestKernel}},
		{name: "newest-connectx", config: lab.Config{Kernel: lab.NewestKernel, Cards: card}},
		{name: "newest-connectx-ib", config: lab.Config{Kernel: lab.NewestKernel, Cards: card, InfiniBand: true}},
	}
	inTurns(stations, guestsAtOnce(), func(st *station) {
		st.config.Bin = r.bin
		t.Run(st.name, func(t *testing.T) {
			t.Cleanup(st.shutDown)
			r.runSuite(t, st, conformance)
		})
	})

	t.Run("5.10", func(t *testing.T) {
		st := &station{name: "5.10", config: lab.Config{Kernel: lab.OldestKernel, Bin: r.bin}}
		t.Cleanup(st.shutDown)
		r.prepare(t, st, conformance)
		checkTooOld(t, st.guest, "doctor")
		checkTooOld(t, st.guest, "demo", "-d", "rxe0")
	})
}

func suiteNamed(t *testing.T, name string) suite {
	t.Helper()
	for _, s := range findSuites(t) {
		if s.name == name {
			return s
		}
	}
	t.Fatalf("no suite is named %s", name)
	return suite{}
}

// checkTooOld checks that a subcommand fails, and blames the age of the guest's rxe.
func checkTooOld(t *testing.T, g *lab.Guest, args ...string) {
	t.Helper()
	var output strings.Builder
	err := g.Run(t.Context(), lab.Cmd{
		Args:   append([]string{"sh", "-c", `exec pureverbs "$@" 2>&1`, "sh"}, args...),
		Stdout: &output,
	})
	exit, ok := errors.AsType[*lab.ExitError](err)
	if !ok || exit.Status != 1 || !strings.Contains(output.String(), "rxe driver is too old") {
		t.Errorf("pureverbs %s gave %v, want status 1 and a word on rxe's age:\n%s", args[0], err, output.String())
	}
}
