package abi_test

import (
	"fmt"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
)

// A command is a header of 24 bytes, and 16 for each attribute.
func Example() {
	c := abi.NewCommand(abi.RDMA_DRIVER_RXE, abi.UVERBS_OBJECT_PD, abi.UVERBS_METHOD_PD_DESTROY).
		Handle(abi.UVERBS_ATTR_DESTROY_PD_HANDLE, 7)
	fmt.Printf("% x\n% x\n", c.Wire()[:24], c.Wire()[24:])
	d := c.Describe(syscall.Errno(2), 0)
	fmt.Println(d.Object, d.Method, d.Attrs[0].Value, d.Result())
	// Output:
	// 28 00 01 00 00 00 01 00 00 00 00 00 00 00 00 00 0e 00 00 00 00 00 00 00
	// 00 00 00 00 01 00 00 00 07 00 00 00 00 00 00 00
	// PD PD_DESTROY 7 ENOENT
}
