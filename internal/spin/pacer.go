package spin

import "runtime"

const (
	// Burst is how many times a goroutine polls between looks at anything else.
	Burst = 32
	// yieldEvery is in bursts. A card needs none of our CPU, but a peer on this host may.
	yieldEvery = 64
)

// A Pacer makes a polling loop share its CPU. It is for one goroutine at a time.
type Pacer struct {
	software, goroutines bool
	polls                int
}

// NewPacer returns a Pacer for a device that has the given driver. goroutines says
// that what the loop waits for may need another goroutine to run in its place.
func NewPacer(driver string, goroutines bool) Pacer {
	return Pacer{software: driver == "rxe", goroutines: goroutines}
}

// Idle notes that a poll found nothing. It reports true after each burst of them.
func (p *Pacer) Idle() bool {
	if p.polls++; p.polls%Burst != 0 {
		return false
	}
	p.rest()
	return true
}

func (p *Pacer) rest() {
	if p.goroutines {
		runtime.Gosched()
	}
	// A software device is a kernel thread, which may be waiting for this very CPU.
	if p.software || p.polls%(Burst*yieldEvery) == 0 {
		yield()
	}
}
