package sim

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"net/netip"
	"syscall"
	"testing/fstest"
	"time"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/kernel"
)

// DeviceName is the name of every host's one device.
const DeviceName = "sim0"

var device = kernel.Device{
	Name: DeviceName, Node: "uverbs0", Major: 231, Minor: 192, Index: 7,
	Driver: "mlx5", DriverID: abi.RDMA_DRIVER_MLX5, ABI: abi.MLX5_IB_UVERBS_ABI_VERSION,
}

// A Host is a machine with one card, which has one port. It is safe for
// concurrent use.
type Host struct {
	fabric *Fabric
	lid    uint16
	guid   uint64
	addr   netip.Addr
	addr6  netip.Addr
	gids   []gid
	sysfs  fstest.MapFS

	linkDown, crashed bool
	delay             time.Duration

	files            map[*file]struct{}
	qps              map[uint32]*qp
	cqs              map[uint32]*cq
	keys             map[uint32]*mr
	lastKey, lastUAR uint32

	cmFiles  map[*cmFile]struct{}
	ports    map[portKey][]*cmID
	lastPort uint16 // counted from the first ephemeral one
}

// A gid is an entry of the GID table.
type gid struct {
	addr netip.Addr // always of 16 bytes
	kind uint32     // IB_UVERBS_GID_TYPE_*
}

// NewHost plugs a new host into the fabric. On a closed fabric it has crashed.
func (f *Fabric) NewHost() *Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := uint32(len(f.hosts) + 1)
	h := &Host{
		fabric: f, lid: uint16(n), guid: 0x0200_00ff_fe00_0000 | uint64(n), crashed: f.closed,
		addr:  netip.AddrFrom4([4]byte{198, 18 + byte(n>>16), byte(n >> 8), byte(n)}), // RFC 2544's range for tests
		addr6: addr6(0x2001_0db8<<32, uint64(n)),
		files: map[*file]struct{}{}, qps: map[uint32]*qp{}, cqs: map[uint32]*cq{}, keys: map[uint32]*mr{},
		cmFiles: map[*cmFile]struct{}{}, ports: map[portKey][]*cmID{},
	}
	linkLocal := h.linkLocal()
	f.byIP[h.addr], f.byIP[h.addr6], f.byIP[linkLocal] = h, h, h
	if f.infiniBand {
		h.gids = []gid{{linkLocal, abi.IB_UVERBS_GID_TYPE_IB}}
	} else {
		for _, a := range []netip.Addr{linkLocal, netip.AddrFrom16(h.addr.As16()), h.addr6} {
			h.gids = append(h.gids, gid{a, abi.IB_UVERBS_GID_TYPE_ROCE_V1}, gid{a, abi.IB_UVERBS_GID_TYPE_ROCE_V2})
		}
	}
	for _, g := range h.gids {
		f.byGID[g.addr] = h
	}
	h.fillSysfs()
	f.hosts = append(f.hosts, h)
	return h
}

func addr6(prefix, id uint64) netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], prefix)
	binary.BigEndian.PutUint64(b[8:], id)
	return netip.AddrFrom16(b)
}

func (h *Host) fillSysfs() {
	h.sysfs = fstest.MapFS{}
	put := func(dir, name, text string) {
		h.sysfs[dir+"/"+name] = &fstest.MapFile{Data: []byte(text + "\n"), Mode: 0o444}
	}
	const verbs = "class/infiniband_verbs"
	put(verbs, "abi_version", fmt.Sprint(abi.IB_USER_VERBS_ABI_VERSION))
	put(verbs, device.Node+"/ibdev", device.Name)
	put(verbs, device.Node+"/dev", fmt.Sprintf("%d:%d", device.Major, device.Minor))
	put(verbs, device.Node+"/abi_version", fmt.Sprint(device.ABI))

	dir := device.Dir()
	guid := addr6(0, h.guid).StringExpanded()[20:]
	put(dir, "node_guid", guid)
	put(dir, "sys_image_guid", guid)
	put(dir, "node_type", "1: CA")
	put(dir, "node_desc", "simulated ConnectX")
	put(dir, "fw_ver", "0.0.0")
	put(dir, "board_id", "SIMULATED")
	put(dir, "ports/1/pkeys/0", "0xffff")
	for i, g := range h.gids {
		kind := "IB/RoCE v1"
		if g.kind == abi.IB_UVERBS_GID_TYPE_ROCE_V2 {
			kind = "RoCE v2"
		}
		put(dir, fmt.Sprint("ports/1/gids/", i), g.addr.StringExpanded())
		put(dir, fmt.Sprint("ports/1/gid_attrs/types/", i), kind)
		if !h.fabric.infiniBand {
			put(dir, fmt.Sprint("ports/1/gid_attrs/ndevs/", i), "simeth0")
		}
	}
}

// Sysfs returns what is under /sys.
func (h *Host) Sysfs() fs.FS { return h.sysfs }

// Devices lists the one device, or none after a crash.
func (h *Host) Devices() ([]kernel.Device, error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.crashed {
		return nil, nil
	}
	return []kernel.Device{device}, nil
}

// Open opens the device's uverbs node.
func (h *Host) Open(d kernel.Device) (kernel.File, error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	if h.crashed || d.Node != device.Node {
		return nil, syscall.ENXIO
	}
	f := &file{host: h, events: map[uint32]*eventFile{}, uars: map[uint32]*uar{}, mappings: map[uint64]mapping{}}
	h.files[f] = struct{}{}
	return f, nil
}

// up reports whether packets pass the port.
func (h *Host) up() bool { return !h.linkDown && !h.crashed }
