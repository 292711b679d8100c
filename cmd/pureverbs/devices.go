package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pureverbs/pureverbs/uverbs"
)

func devicesCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ibv_devices",
		Short: "List the RDMA devices",
		Example: `  pureverbs ibv_devices
  pureverbs ibv_devices --json | jq -r '.devices[].name'`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			devices, err := a.list("")
			if asJSON {
				return errors.Join(err, printDevicesJSON(a.stdout, devices))
			}
			if err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "    %-16s\t   node GUID\n    %-16s\t----------------\n", "device", "------")
			for _, d := range devices {
				fmt.Fprintf(a.stdout, "    %-16s\t%016x\n", escape(d.Name), uint64(d.GUID))
			}
			return nil
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func printDevicesJSON(w io.Writer, devices []uverbs.Device) error {
	var entries []deviceJSON
	for _, d := range devices {
		entries = append(entries, newDeviceJSON(d, nil))
	}
	return printJSON(w, entries)
}
