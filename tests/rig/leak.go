package rig

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

// holdings is what a process holds on a real kernel.
type holdings struct {
	Descriptors, DeviceMappings, Goroutines int
	Pinned                                  string // VmPin
	Kernel                                  string // the summary of rdma resource
}

func resources(t testing.TB) holdings {
	t.Helper()
	summary, err := exec.Command("rdma", "resource").Output() // no shell: each program is slow to start here
	r := holdings{Kernel: string(summary), Goroutines: runtime.NumGoroutine()}
	fds, err1 := os.ReadDir("/proc/self/fd")
	maps, err2 := os.ReadFile("/proc/self/maps")
	status, err3 := os.ReadFile("/proc/self/status")
	OK(t, err, err1, err2, err3)
	r.Descriptors, r.DeviceMappings = len(fds), strings.Count(string(maps), "/dev/infiniband/")
	_, pinned, _ := strings.Cut(string(status), "VmPin:")
	r.Pinned = strings.Fields(pinned)[0]
	return r
}

// Leaks notes what the process and the kernel hold now. It returns a function
// that checks that they have come back to that.
func Leaks(t testing.TB) (check func()) {
	t.Helper()
	before := resources(t)
	return func() {
		t.Helper()
		for deadline := time.Now().Add(Patience / 2); ; time.Sleep(50 * time.Millisecond) {
			after := resources(t)
			after.Goroutines = max(after.Goroutines, before.Goroutines)
			if after == before {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("leak:\nbefore %+v\nafter  %+v", before, after)
			}
		}
	}
}
