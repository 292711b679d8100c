package rxe_test

import (
	"fmt"
	"log"

	"github.com/pureverbs/pureverbs/uverbs"
)

// Opening a device chooses its provider. To make this one, run as root:
//
//	rdma link add rxe0 type rxe netdev eth0
func Example() {
	c, err := uverbs.Open("rxe0")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	fmt.Println(c.Device().Driver)
}
