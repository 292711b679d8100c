// Package samples serves the programs that take both sides of each pair themselves.
package samples

// A Row is what a suite reads.
type Row struct {
	Name, Unit    string
	With, Without []float64
}

// Alternate takes pairs of samples, and each way goes first in turn. The first
// pairs are dropped, while pages fault in and code is translated.
func Alternate(name, unit string, pairs int, with, without func() float64) Row {
	r := Row{Name: name, Unit: unit}
	for pair := -2; pair < pairs; pair++ {
		var a, b float64
		if pair%2 == 0 {
			a, b = with(), without()
		} else {
			b, a = without(), with()
		}
		if pair >= 0 {
			r.With, r.Without = append(r.With, a), append(r.Without, b)
		}
	}
	return r
}
