package sim

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/pureverbs/pureverbs/abi"
)

func (h *Host) portDir() string { return h.device.Dir() + "/ports/1" }

func (h *Host) putAttr(dir, name, text string) {
	h.sysfs[dir+"/"+name] = &fstest.MapFile{Data: []byte(text + "\n"), Mode: 0o444}
}

func (h *Host) guidText() string { return addr6(0, h.guid).StringExpanded()[20:] }

// putNode writes the files that every kind of device has.
func (h *Host) putNode() {
	put, device := h.putAttr, h.device
	const verbs = "class/infiniband_verbs"
	put(verbs, "abi_version", fmt.Sprint(abi.IB_USER_VERBS_ABI_VERSION))
	put(verbs, device.Node+"/ibdev", device.Name)
	put(verbs, device.Node+"/dev", fmt.Sprintf("%d:%d", device.Major, device.Minor))
	put(verbs, device.Node+"/abi_version", fmt.Sprint(device.ABI))
	put(device.Dir(), "node_guid", h.guidText())
	put(h.portDir(), "rate", "100 Gb/sec (4X EDR)")
	put(h.portDir(), "state", h.stateText())
}

// stateText is the port's state as sysfs words it. An EFA's port is active, whatever the link does.
func (h *Host) stateText() string {
	if h.linkDown && h.efa == nil {
		return "1: DOWN"
	}
	return "4: ACTIVE"
}

func (h *Host) fillSysfs() {
	h.sysfs = fstest.MapFS{}
	h.putNode()
	put, dir, portDir := h.putAttr, h.device.Dir(), h.portDir()
	put(dir, "sys_image_guid", h.guidText())
	put(dir, "node_type", "1: CA")
	put(dir, "node_desc", "simulated ConnectX")
	put(dir, "fw_ver", "0.0.0")
	put(dir, "board_id", "SIMULATED")
	put(dir, "ports/1/pkeys/0", "0xffff")
	for i := uint16(1); i < h.pkeyTableLen(); i++ {
		put(dir, fmt.Sprint("ports/1/pkeys/", i), "0x0000")
	}
	put(portDir, "hw_counters/lifespan", "0")
	for _, name := range counterNames {
		put(portDir, name, "0")
	}
	for i, g := range h.gids {
		kind := "IB/RoCE v1"
		if g.kind == abi.IB_UVERBS_GID_TYPE_ROCE_V2 {
			kind = "RoCE v2"
		}
		put(dir, fmt.Sprint("ports/1/gids/", i), g.addr.StringExpanded())
		put(dir, fmt.Sprint("ports/1/gid_attrs/types/", i), kind)
		if !h.fabric.InfiniBand {
			put(dir, fmt.Sprint("ports/1/gid_attrs/ndevs/", i), NetdevName)
		}
	}
}

// Sysfs returns what is under /sys.
func (h *Host) Sysfs() fs.FS { return (*liveSysfs)(h) }

// A liveSysfs reads a counter, or the port's state, when its file is opened.
type liveSysfs Host

func (s *liveSysfs) Open(name string) (fs.File, error) {
	h := (*Host)(s)
	h.fabric.Lock()
	defer h.fabric.Unlock()
	names, counts := counterNames[:], h.card.Counts[:]
	if h.efa != nil {
		names, counts = efaCounterNames[:], h.efa.Counts[:]
	}
	attr, ok := strings.CutPrefix(name, h.portDir()+"/")
	if ok {
		if attr == "state" {
			h.putAttr(h.portDir(), attr, h.stateText())
		}
		i := slices.Index(names, attr)
		if i >= 0 {
			h.putAttr(h.portDir(), attr, fmt.Sprint(counts[i]))
		}
	}
	return h.sysfs.Open(name)
}
