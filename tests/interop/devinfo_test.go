//go:build lab

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// devinfoFields maps each name to its whole line, and the flags listed below it.
func devinfoFields(text string) map[string]string {
	fields := map[string]string{}
	var name string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "\t\t\t\t\t") {
			name, _, _ = strings.Cut(strings.TrimSpace(line), ":")
		} else if name != "device_cap_flags" {
			continue
		}
		fields[name] += line
	}
	delete(fields, "")
	return fields
}

func TestDevinfoAgreesWithStock(t *testing.T) {
	for flags, least := range map[string]int{"": 16, "-v": 58, "-v -d rxe0 -i 1": 58} {
		ours := devinfoFields(toolOutput(t, "pureverbs ibv_devinfo "+flags))
		stock := devinfoFields(toolOutput(t, "ibv_devinfo "+flags))
		for name, line := range ours {
			if line != stock[name] {
				t.Errorf("%q: ours has %q, and stock %q", flags, line, stock[name])
			}
		}
		if len(ours) < least {
			t.Errorf("%q: compared %d fields, want at least %d", flags, len(ours), least)
		}
	}
	startTool(t, "pureverbs ibv_devinfo -i 2").wants(1, "no port 2")
}

func sysfsAttr(t *testing.T, format string, args ...any) string {
	t.Helper()
	b, err := os.ReadFile("/sys/class/infiniband/rxe0/" + fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(b))
}

func TestDeviceLists(t *testing.T) {
	for line, want := range map[string]string{"ibv_devices": strings.ReplaceAll(sysfsAttr(t, "node_guid"), ":", ""), "ibv_devinfo -l": "rxe0"} {
		if ours, stock := toolOutput(t, "pureverbs "+line), toolOutput(t, line); ours != stock || !strings.Contains(ours, want) {
			t.Errorf("%s: want the stock output, with %s", line, want)
		}
	}
}

func TestShowGIDs(t *testing.T) {
	// Removing the first of two addresses leaves a hole at index 2.
	toolOutput(t, "ip addr add 198.51.100.1/32 dev d0")
	defer toolOutput(t, "ip addr flush dev d0 to 198.51.100.0/24")
	toolOutput(t, "ip addr add 198.51.100.2/32 dev d0")
	awaitGID(t, 3, "c633:6402")
	toolOutput(t, "ip addr del 198.51.100.1/32 dev d0")
	awaitGID(t, 2, "0000:0000")

	var want []string
	for _, g := range []struct {
		index int
		ipv4  string
	}{{0, ""}, {1, "192.0.2.1 "}, {3, "198.51.100.2 "}} {
		want = append(want, fmt.Sprintf("rxe0 1 %d %s %s%s %s", g.index, sysfsAttr(t, "ports/1/gids/%d", g.index), g.ipv4,
			strings.TrimPrefix(sysfsAttr(t, "ports/1/gid_attrs/types/%d", g.index), "RoCE "), sysfsAttr(t, "ports/1/gid_attrs/ndevs/%d", g.index)))
	}
	want = append(want, "n_gids_found=3")
	var got []string
	for line := range strings.Lines(toolOutput(t, "pureverbs show_gids")) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if len(got) < 2 || !slices.Equal(got[2:], want) {
		t.Errorf("got %q, want a heading and %q", got, want)
	}
}

// awaitGID waits for the kernel, which updates the table in the background.
func awaitGID(t *testing.T, index int, suffix string) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !strings.HasSuffix(sysfsAttr(t, "ports/1/gids/%d", index), suffix); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("GID %d does not end in %s", index, suffix)
		}
	}
}

func TestUnopenableDeviceHidesNoOther(t *testing.T) {
	toolOutput(t, "ip link add d9 type dummy")
	defer toolOutput(t, "ip link del d9")
	toolOutput(t, "rdma link add absent0 type rxe netdev d9") // it is listed first
	defer toolOutput(t, "rdma link delete absent0")
	var list struct{ Devices []struct{ Name, Node string } }
	if err := json.Unmarshal([]byte(toolOutput(t, "pureverbs ibv_devices --json")), &list); err != nil || len(list.Devices) != 2 || list.Devices[0].Name != "absent0" {
		t.Fatalf("got %v, %v", list, err)
	}
	if err := os.Remove("/dev/infiniband/" + list.Devices[0].Node); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"ibv_devinfo", "show_gids"} {
		if stdout := startTool(t, "pureverbs "+command).wants(1, "absent0"); !strings.Contains(stdout, "rxe0") {
			t.Errorf("%s left rxe0 out", command)
		}
	}
}

func TestJSON(t *testing.T) {
	type gid struct {
		Index           int
		GID, IPv4, Type string
	}
	wantGID := gid{1, sysfsAttr(t, "ports/1/gids/1"), "192.0.2.1", "RoCE v2"}
	for _, command := range []string{"ibv_devices", "ibv_devinfo", "show_gids"} {
		var doc struct {
			Version int
			Devices []struct {
				Name, Driver string
				GUID         string `json:"node_guid"`
				GIDs         []gid
				Ports        []struct {
					GIDs       []gid
					Attributes struct {
						State string
						MTU   int     `json:"active_mtu"`
						Rate  float64 `json:"rate_gbps"`
					}
				}
			}
		}
		if err := json.Unmarshal([]byte(toolOutput(t, "pureverbs "+command+" --json")), &doc); err != nil || doc.Version != 1 || len(doc.Devices) != 1 {
			t.Fatalf("%s: %+v, %v", command, doc, err)
		}
		d := doc.Devices[0]
		ok := d.Name == "rxe0" && d.Driver == "rxe" && d.GUID == sysfsAttr(t, "node_guid")
		switch command {
		case "show_gids":
			ok = ok && slices.Contains(d.GIDs, wantGID)
		case "ibv_devinfo":
			ok = ok && len(d.Ports) == 1 && slices.Contains(d.Ports[0].GIDs, wantGID) &&
				d.Ports[0].Attributes.State == "PORT_ACTIVE" && d.Ports[0].Attributes.MTU == 4096 &&
				strings.HasPrefix(sysfsAttr(t, "ports/1/rate"), fmt.Sprint(d.Ports[0].Attributes.Rate, " Gb/sec"))
		}
		if !ok {
			t.Errorf("%s: %+v", command, d)
		}
	}
}

func TestDemo(t *testing.T) {
	stdout := toolOutput(t, "env GOMAXPROCS=1 pureverbs demo")
	for _, op := range []string{
		"send", "send with immediate", "send inline", "gather and scatter",
		"write", "write with immediate", "read", "compare-and-swap", "fetch-and-add",
	} {
		if !regexp.MustCompile(`(?m)^ok +` + op + ` +(\d+ bytes match|fetched \d+)`).MatchString(stdout) {
			t.Errorf("no line for %s", op)
		}
	}
}
