// Register registers memory in both ways, prints what the device made of it, and
// deregisters it.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/pureverbs/pureverbs/uverbs"
)

func main() {
	log.SetFlags(0)
	if err := run(nil, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run uses the first active device of host, where nil means this machine.
func run(host *uverbs.Host, out io.Writer) error {
	c, err := host.Open("")
	if err != nil {
		return err
	}
	defer c.Close() // and with it whatever is still open
	pd, err := c.AllocPD()
	if err != nil {
		return err
	}

	// Alloc's memory is off the Go heap, and goes when its MR does.
	allocated, err := pd.Alloc(16<<10, uverbs.LocalWrite|uverbs.RemoteWrite|uverbs.RemoteRead)
	if err != nil {
		return err
	}
	describe(out, "allocated", allocated)

	// Register takes bytes of yours, and they outlive the MR.
	registered, err := pd.Register([]byte("peers may read this"), uverbs.RemoteRead)
	if err != nil {
		return err
	}
	describe(out, "registered", registered)

	// Close unpins the memory, and its keys stop working.
	if err := errors.Join(allocated.Close(), registered.Close(), pd.Close()); err != nil {
		return err
	}
	fmt.Fprintln(out, "deregistered both")
	return nil
}

// describe prints an MR. Local requests name it by its lkey; a peer needs its
// address and rkey.
func describe(out io.Writer, name string, mr *uverbs.MR) {
	fmt.Fprintf(out, "%s: address %#x, length %d, lkey %#x, rkey %#x, access %v\n",
		name, mr.Remote().Addr, mr.Len(), mr.LKey(), mr.Remote().Key, mr.Access())
}
