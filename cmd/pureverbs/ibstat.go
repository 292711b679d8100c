package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pureverbs/pureverbs/cmd/pureverbs/internal/ports"
	"github.com/pureverbs/pureverbs/internal/kernel"
)

type ibstatFlags struct {
	list, short, guids, debug, version bool

	device string
	port   int // -1 means all
}

func ibstatCommand(a *app) *cobra.Command {
	f := ibstatFlags{port: -1}
	cmd := &cobra.Command{
		Use:   "ibstat [device [port]]",
		Short: "Show the state, rate and addresses of InfiniBand and RoCE ports",
		Example: `  pureverbs ibstat
  pureverbs ibstat -l
  pureverbs ibstat mlx5_0 1`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.version {
				fmt.Fprintf(a.stdout, "ibstat BUILD VERSION: pureverbs %s\n", version(debug.ReadBuildInfo()))
				return nil
			}
			if err := f.resolve(args); err != nil {
				return err
			}
			a.noteUnused(cmd, "it changes nothing that ibstat prints", "verbose", "config")
			return f.run(a)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&f.list, "list_of_cas", "l", false, "print only the devices' names")
	flags.BoolVarP(&f.short, "short", "s", false, "leave out the ports")
	flags.BoolVarP(&f.guids, "port_list", "p", false, "print only the ports' GUIDs")
	flags.BoolVarP(&f.debug, "debug", "d", false, "name each file that is read, on stderr")
	flags.BoolVarP(&f.version, "version", "V", false, "print the version")
	flags.BoolP("verbose", "v", false, "passed over: the stock ibstat prints no more with it")
	flags.StringP("config", "z", "", "passed over: ibstat uses no setting of this `file`")
	return cmd
}

func (f *ibstatFlags) resolve(args []string) error {
	if len(args) > 0 {
		f.device = args[0]
	}
	if len(args) > 1 {
		port, err := strconv.ParseUint(args[1], 0, 8)
		if err != nil {
			return usagef("the port is %q, and must be a number from 0 to 255", args[1])
		}
		f.port = int(port)
	}
	return nil
}

// A tracedFS names each file that is opened.
type tracedFS struct {
	fs.FS
	log io.Writer
}

func (t tracedFS) Open(name string) (fs.File, error) {
	fmt.Fprintf(t.log, "reading /sys/%s\n", escape(name))
	return t.FS.Open(name)
}

// nodeKinds are the types of node that ibstat shows, by their codes. iWARP is not among them.
var nodeKinds = map[uint64]string{1: "CA", 2: "Switch", 3: "Router", efaNode: "EFA"}

// efaNode is "unspecified". The stock tool leaves such a device out, so it is shown only by name.
const efaNode = 7

// iwarpNode is an RNIC, which the stock tool never shows.
const iwarpNode = 4

const iwarpLeftOut = "%s speaks iWARP, and is left out, as by the stock tool; pureverbs ibv_devinfo shows it"

func (f *ibstatFlags) run(a *app) error {
	class := ports.Folder{Sysfs: (*kernel.Handle)(a.host).Host().Sysfs(), Path: "class/infiniband"}
	if f.debug {
		class.Sysfs = tracedFS{class.Sysfs, a.stderr}
	}
	var names, efas, iwarps []string
	for _, name := range class.Names() {
		kind := class.Sub(name).Number("node_type")
		if kind == efaNode && f.device == "" {
			efas = append(efas, name)
		} else if kind == iwarpNode {
			iwarps = append(iwarps, name)
		} else if nodeKinds[kind] != "" {
			names = append(names, name)
		}
	}
	switch {
	case slices.Contains(names, f.device):
		names = []string{f.device}
	case slices.Contains(iwarps, f.device):
		return fmt.Errorf(iwarpLeftOut, escape(f.device))
	case f.device != "":
		return fmt.Errorf("no InfiniBand or RoCE device is named %q; this host has %s",
			f.device, cmp.Or(strings.Join(names, ", "), "none"))
	case len(efas) > 0:
		fmt.Fprintf(a.stderr, "an AWS EFA is left out, as by the stock tool, unless it is named: ibstat %s\n",
			escape(efas[0]))
	case len(names) == 0 && len(iwarps) > 0:
		fmt.Fprintf(a.stderr, iwarpLeftOut+"\n", escape(iwarps[0]))
	case len(names) == 0: // which the stock tool counts as success
		fmt.Fprintln(a.stderr, "there is no InfiniBand or RoCE device in /sys; pureverbs doctor says why")
	}
	for _, name := range names {
		if err := f.print(a.stdout, escape(name), class.Sub(name)); err != nil {
			return err
		}
	}
	return nil
}

func (f *ibstatFlags) print(w io.Writer, name string, device ports.Folder) error {
	all := ports.Of(device)
	kind := nodeKinds[device.Number("node_type")]
	switch {
	case f.guids:
		for _, port := range all {
			guid := port.GUID("gids/0")
			if guid != 0 {
				fmt.Fprintf(w, "0x%016x\n", guid)
			}
		}
	case f.list:
		fmt.Fprintln(w, name)
	case f.port >= 0 && !f.short:
		i := slices.IndexFunc(all, func(p ports.Port) bool { return p.Index == f.port })
		if i < 0 {
			return fmt.Errorf("%s has no port %d; leave the number out to see its ports", name, f.port)
		}
		fmt.Fprintf(w, "%s: '%s'\nPort %d:\n", kind, name, f.port)
		printPortStatus(w, "", all[i])
	default:
		printNodeStatus(w, kind, name, device, all)
		if f.short {
			return nil
		}
		for _, port := range all {
			fmt.Fprintf(w, "\tPort %d:\n", port.Index)
			printPortStatus(w, "\t\t", port)
		}
	}
	return nil
}

func printNodeStatus(w io.Writer, kind, name string, device ports.Folder, all []ports.Port) {
	highest := 0
	for _, port := range all {
		highest = max(highest, port.Index)
	}
	fmt.Fprintf(w, "%s '%s'\n", kind, name)
	fmt.Fprintf(w, "\t%s type: %s\n", kind, escape(device.Text("hca_type")))
	fmt.Fprintf(w, "\tNumber of ports: %d\n", highest)
	fmt.Fprintf(w, "\tFirmware version: %s\n", escape(device.Text("fw_ver")))
	fmt.Fprintf(w, "\tHardware version: %s\n", escape(device.Text("hw_rev")))
	fmt.Fprintf(w, "\tNode GUID: 0x%016x\n", device.GUID("node_guid"))
	fmt.Fprintf(w, "\tSystem image GUID: 0x%016x\n", device.GUID("sys_image_guid"))
}

// The names that ibstat has for a port's states, by their codes.
var (
	logicalStates  = map[uint64]string{1: "Down", 2: "Initializing", 3: "Armed", 4: "Active"}
	physicalStates = map[uint64]string{
		0: "No state change", 1: "Sleep", 2: "Polling", 3: "Disabled", 4: "PortConfigurationTraining", 5: "LinkUp",
		6: "LinkErrorRecovery", 7: "PhyTest",
	}
)

func printPortStatus(w io.Writer, indent string, port ports.Port) {
	rate := fmt.Sprint(port.Rate())
	if strings.HasSuffix(port.Text("rate"), "FDR10)") {
		rate += " (FDR10)"
	}
	fmt.Fprintf(w, "%sState: %s\n", indent, cmp.Or(logicalStates[port.Number("state")], "???"))
	fmt.Fprintf(w, "%sPhysical state: %s\n", indent, cmp.Or(physicalStates[port.Number("phys_state")], "???"))
	fmt.Fprintf(w, "%sRate: %s\n", indent, rate)
	fmt.Fprintf(w, "%sBase lid: %d\n", indent, port.Number("lid"))
	fmt.Fprintf(w, "%sLMC: %d\n", indent, port.Number("lid_mask_count"))
	fmt.Fprintf(w, "%sSM lid: %d\n", indent, port.Number("sm_lid"))
	fmt.Fprintf(w, "%sCapability mask: 0x%08x\n", indent, port.Number("cap_mask"))
	fmt.Fprintf(w, "%sPort GUID: 0x%016x\n", indent, port.GUID("gids/0"))
	fmt.Fprintf(w, "%sLink layer: %s\n", indent, escape(cmp.Or(port.Text("link_layer"), "IB")))
}
