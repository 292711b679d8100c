package rdmanet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/pureverbs/pureverbs/rdmanet"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

// The hosts here are simulated. On real ones, call rdmanet.Listen and rdmanet.Dial.
func Example() {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	server, client := fabric.NewHost(), fabric.NewHost()

	l, err := rdmanet.Config{Host: server.Verbs()}.Listen(":7471")
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		if c, err := l.Accept(); err == nil {
			fmt.Fprintln(c, "hello over RDMA")
			c.Close()
		}
	}()

	c, err := rdmanet.Config{Host: client.Verbs()}.Dial(context.Background(), server.Name()+":7471")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if _, err := io.Copy(os.Stdout, c); err != nil {
		log.Fatal(err)
	}
	// Output: hello over RDMA
}
