package mmio_test

import (
	"fmt"
	"log"
	"os"

	"github.com/pureverbs/pureverbs/mmio"
)

// A ring needs memory that starts a page and never moves.
func ExampleAlloc() {
	ring, err := mmio.Alloc(1000)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(ring), mmio.Address(ring)%uint64(os.Getpagesize()))
	fmt.Println(mmio.Free(ring))
	// Output:
	// 1000 0
	// <nil>
}
