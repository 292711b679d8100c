//go:build linux

package tests

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/pureverbs/pureverbs/tests/lab"
	"github.com/pureverbs/pureverbs/tests/lab/connectx"
)

// station is the place of one guest, which is booted when first needed.
type station struct {
	name   string // in test names
	config lab.Config
	guest  *lab.Guest
}

// smallBARGuest has a card with a BAR of 1 MiB, as a virtual function may.
const smallBARGuest = "6.1-connectx"

// cardStations returns a station with an emulated ConnectX for each kernel and link layer. The newest
// kernel comes first, since make test gives it the most to do.
func cardStations(bin *lab.Bin) []*station {
	var stations []*station
	for _, kernel := range slices.Backward(lab.Kernels()) {
		roce := lab.Config{Kernel: kernel, Bin: bin, Cards: []connectx.Options{{}}}
		infiniBand := roce
		infiniBand.InfiniBand = true
		if kernel+"-connectx" == smallBARGuest {
			roce.Cards = []connectx.Options{{BARSize: 1 << 20}}
		}
		stations = append(stations,
			&station{name: kernel + "-connectx", config: roce},
			&station{name: kernel + "-connectx-ib", config: infiniBand})
	}
	return stations
}

// siwStations returns a station with Soft-iWARP for each kernel.
func siwStations(bin *lab.Bin) []*station {
	var stations []*station
	for _, kernel := range slices.Backward(lab.Kernels()) {
		config := lab.Config{Kernel: kernel, Bin: bin, SoftIWARP: true}
		stations = append(stations, &station{name: kernel + "-siw", config: config})
	}
	return stations
}

func (st *station) hasRXE() bool { return !st.hasCard() && !st.config.SoftIWARP }

func (st *station) hasCard() bool { return len(st.config.Cards) > 0 }

func (st *station) boot(ctx context.Context) (err error) {
	if st.guest == nil {
		st.guest, err = lab.Boot(ctx, st.config)
	}
	return err
}

func (st *station) shutDown() {
	if st.guest != nil {
		st.guest.Close()
		st.guest = nil
	}
}

// runStations runs the suites of each station as a subtest, for atOnce stations at a time. The guests
// with rxe stay, for the tests between them. Any other is shut down when its suites end.
func (r *runner) runStations(t *testing.T, stations []*station, atOnce int, suites []suite) {
	inTurns(stations, atOnce, func(st *station) {
		chosen := r.suitesOf(st, suites)
		if len(chosen) == 0 {
			return
		}
		t.Run(st.name, func(t *testing.T) {
			for _, s := range chosen {
				t.Run(s.name, func(t *testing.T) { r.runSuite(t, st, s) })
			}
		})
		if !st.hasRXE() {
			st.shutDown()
		}
	})
}

// inTurns calls work for each station, in order and for atOnce of them at a time, and waits for all.
// With t.Parallel, they would start only when the caller had returned.
func inTurns(stations []*station, atOnce int, work func(*station)) {
	var wg sync.WaitGroup
	turns := make(chan struct{}, atOnce)
	for _, st := range stations {
		turns <- struct{}{}
		wg.Go(func() {
			defer func() { <-turns }()
			work(st)
		})
	}
	wg.Wait()
}

// suitesOf returns the suites that this run wants of a station.
func (r *runner) suitesOf(st *station, suites []suite) []suite {
	var chosen []suite
	for _, s := range suites {
		if !s.appliesTo(st) || !r.run.reaches("TestKernel", st.name, s.name) {
			continue
		}
		// rdmacm's soaks open more contexts at once than that BAR has room for.
		if full() && st.name == smallBARGuest && s.pkg.name == "rdmacm" {
			continue
		}
		// On siw, a variant runs only when it is named.
		inFullRun := full() && (s.plain() || !st.config.SoftIWARP)
		// make test leaves most suites out of most guests without rxe, so naming one asks for more.
		namedGuest := !st.hasRXE() && r.run.names(1, st.name) && s.plain()
		if inFullRun || s.byDefault(st) || r.run.names(2, s.name) || namedGuest {
			chosen = append(chosen, s)
		}
	}
	return chosen
}
