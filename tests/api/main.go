// Api rewrites api/, the record of what the public packages export. It refuses an
// incompatible change unless it is forced. Its tests hold the code to the record.
//
//	go run ./tests/api [-force]
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	force := flag.Bool("force", false, "record an incompatible change too")
	flag.Parse()
	m, err := load(".")
	if err == nil {
		err = m.update(*force)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
