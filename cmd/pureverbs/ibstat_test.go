package main

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pureverbs/pureverbs/internal/kernel"
	"github.com/pureverbs/pureverbs/uverbs"
)

const sampleVPD = "\x82\x10\x00ConnectX-5 QSFP \x90\x14\x00EC\x02A1PN\x0cMCX555A-ECAT\x78"

// A sysfsHost has only a list of devices and a sysfs, which may change while a command runs.
type sysfsHost struct {
	kernel.Host
	mu      sync.Mutex
	devices []kernel.Device
	files   fstest.MapFS
}

// newSysfsHost returns a host with an InfiniBand card of two ports.
func newSysfsHost() *sysfsHost {
	const function = "devices/0000:3b:00.0/"
	h := &sysfsHost{devices: []kernel.Device{{Name: "mlx5_0"}}, files: fstest.MapFS{
		"class/infiniband/mlx5_0/device": {Mode: fs.ModeSymlink, Data: []byte("../../../devices/0000:3b:00.0")},
	}}
	h.put("class/infiniband/mlx5_0/", "node_type=1: CA", "hca_type=MT4119", "fw_ver=16.35.2000", "hw_rev=0",
		"node_guid=0002:c903:0000:0010", "sys_image_guid=0002:c903:0000:0013")
	h.put("class/infiniband/mlx5_0/ports/1/", "state=4: ACTIVE", "phys_state=5: LinkUp", "rate=40 Gb/sec (4X FDR10)",
		"lid=0x1a", "lid_mask_count=2", "sm_lid=0x3", "cap_mask=0x2651e848", "link_layer=InfiniBand",
		"gids/0=fe80:0000:0000:0000:0002:c903:0000:0011")
	h.put("class/infiniband/mlx5_0/ports/2/", "state=1: DOWN", "phys_state=2: Polling", "rate=2.5 Gb/sec (1X SDR)")
	h.put("class/infiniband/siw0/", "node_type=4: RNIC")
	h.put(function, "device=0x1017", "vpd="+sampleVPD, "net/ib0/dev_port=0", "net/ib1/dev_port=1")
	h.put("class/net/", "ib0/carrier=1", "ib1/carrier=0")
	return h
}

// put writes files, each given as name=text.
func (h *sysfsHost) put(folder string, files ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, file := range files {
		name, text, _ := strings.Cut(file, "=")
		h.files[folder+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
}

func (h *sysfsHost) list(devices ...kernel.Device) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.devices = devices
}

func (h *sysfsHost) Devices() ([]kernel.Device, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.devices), nil
}

func (h *sysfsHost) Sysfs() fs.FS {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.files)
}

func (h *sysfsHost) run(ctx context.Context, line string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = newApp((*uverbs.Host)(kernel.NewHandle(h)), &out, &errs).run(ctx, strings.Fields(line))
	return status, out.String(), errs.String()
}

func TestPortStatusTools(t *testing.T) {
	const node = "CA 'mlx5_0'\n\tCA type: MT4119\n\tNumber of ports: 2\n\tFirmware version: 16.35.2000\n" +
		"\tHardware version: 0\n\tNode GUID: 0x0002c90300000010\n\tSystem image GUID: 0x0002c90300000013\n"
	const port = "CA: 'mlx5_0'\nPort 1:\nState: Active\nPhysical state: LinkUp\nRate: 40 (FDR10)\nBase lid: 26\n" +
		"LMC: 2\nSM lid: 3\nCapability mask: 0x2651e848\nPort GUID: 0x0002c90300000011\nLink layer: InfiniBand\n"
	const card = "0000:3b:00.0 mlx5_0 (MT4119 - MCX555A-ECAT) ConnectX-5 QSFP fw 16.35.2000 port "
	for _, c := range []struct {
		line           string
		status         int
		stdout, stderr string
	}{
		{"ibstat -s", 0, node, ""},
		{"ibstat mlx5_0 1", 0, port, ""},
		{"ibstat -p", 0, "0x0002c90300000011\n", ""},
		{"ibstat -l -d", 0, "mlx5_0\n", "reading /sys/class/infiniband/siw0/node_type"},
		{"ibstat -l -v", 0, "mlx5_0\n", "-v (--verbose) is passed over"},
		{"ibstat -l -z file", 0, "mlx5_0\n", "-z (--config) is passed over"},
		{"ibstat mlx5_9", 1, "", "this host has mlx5_0"},
		{"ibstat siw0", 1, "", "siw0 speaks iWARP"},
		{"ibstat mlx5_0 3", 1, "", "no port 3"},
		{"ibstat mlx5_0 x", 2, "", "must be a number"},
		{"ibdev2netdev", 0, "mlx5_0 port 1 ==> ib0 (Up)\nmlx5_0 port 2 ==> ib1 (Down)\n", ""},
		{"ibdev2netdev -v", 0, card + "1 (ACTIVE) ==> ib0 (Up)\n" + card + "2 (DOWN  ) ==> ib1 (Down)\n", ""},
	} {
		status, stdout, stderr := newSysfsHost().run(t.Context(), c.line)
		if status != c.status || stdout != c.stdout || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: status %d, stdout %q, stderr %q", c.line, status, stdout, stderr)
		}
	}
	for line, want := range map[string]string{
		"ibstat":    "\tPort 2:\n\t\tState: Down\n\t\tPhysical state: Polling\n\t\tRate: 2.5\n",
		"ibstat -V": "ibstat BUILD VERSION: ",
	} {
		_, stdout, _ := newSysfsHost().run(t.Context(), line)
		if !strings.Contains(stdout, want) {
			t.Errorf("%s printed %q", line, stdout)
		}
	}
}

func TestIbstatWithOnlyIWARP(t *testing.T) {
	h := &sysfsHost{files: fstest.MapFS{}}
	h.put("class/infiniband/siw0/", "node_type=4: RNIC")
	status, stdout, stderr := h.run(t.Context(), "ibstat")
	if status != 0 || stdout != "" || !strings.Contains(stderr, "siw0 speaks iWARP") {
		t.Errorf("status %d, stdout %q, stderr %q", status, stdout, stderr)
	}
}

func FuzzVPD(f *testing.F) {
	f.Add(sampleVPD)
	f.Add(sampleVPD[:30])
	f.Fuzz(func(t *testing.T, vpd string) {
		product, part := parseVPD([]byte(vpd))
		if !strings.Contains(vpd, product) || !strings.Contains(vpd, part) {
			t.Errorf("%q gave %q and %q", vpd, product, part)
		}
	})
}
