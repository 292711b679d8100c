// Rawcommand asks a device for one entry of its GID table, by a method of the kernel that
// package uverbs does not use. A hook logs every command on the way, decoded.
package main

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/uverbs"
)

func main() {
	log.SetFlags(0)
	if err := run(nil, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run uses the first device of host, where nil means this machine.
func run(host *uverbs.Host, out io.Writer) error {
	logger := slog.New(slog.NewTextHandler(out, nil))
	c, err := host.WithHook(func(d abi.Description) { logger.Info("rdma", "command", d) }).Open("")
	if err != nil {
		return err
	}
	defer c.Close()

	var entry abi.GIDEntry
	command := c.NewCommand(abi.UVERBS_OBJECT_DEVICE, abi.UVERBS_METHOD_QUERY_GID_ENTRY).
		Const(abi.UVERBS_ATTR_QUERY_GID_ENTRY_PORT, 1).
		Const(abi.UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, 0).
		Const(abi.UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0).
		Out(abi.UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, abi.Bytes(&entry))
	if err := c.Invoke(command); err != nil {
		return err
	}
	// The reply is in the struct, and the command can describe it too.
	fmt.Fprintln(out, "GID 0 is", uverbs.GID(abi.Bytes(&entry.GID)))
	fmt.Fprintln(out, command.Describe(nil, 0))
	return nil
}
