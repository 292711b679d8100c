package rig

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pureverbs/pureverbs/uverbs"
)

// holdings is what a process holds on a real kernel.
type holdings struct {
	Descriptors, DeviceMappings, Goroutines int
	Pinned                                  int    // bytes
	Kernel                                  string // the summary of rdma resource
}

// deviceIndex starts each line of the summary. A device that is added again gets a new one.
var deviceIndex = regexp.MustCompile(`(?m)^\d+: `)

// wakeDriver has mlx5_ib make the objects of its own that it puts off until the first MR or QP,
// and then keeps. They would look like a leak. If a step fails, the comparison shows what is missing.
func wakeDriver() {
	c, err := uverbs.Open(os.Getenv("PUREVERBS_DEVICE"))
	if err != nil {
		return
	}
	defer c.Close()
	if Traits(c).Software {
		return
	}
	pd, err1 := c.AllocPD()
	cq, err2 := c.CreateCQ(uverbs.CQOptions{Size: 2})
	if err1 != nil || err2 != nil {
		return
	}
	_, _ = pd.Alloc(1, 0)
	_, _ = pd.CreateQP(uverbs.QPOptions{SendCQ: cq, SendDepth: 1, RecvDepth: 1})
}

func resources(t testing.TB) holdings {
	t.Helper()
	r := holdings{Goroutines: runtime.NumGoroutine()}
	wakeDriver()
	summary, err := exec.Command("rdma", "resource").Output() // no shell: each program is slow to start here
	r.Kernel = deviceIndex.ReplaceAllString(string(summary), "")
	fds, err1 := os.ReadDir("/proc/self/fd")
	maps, err2 := os.ReadFile("/proc/self/maps")
	OK(t, err, err1, err2)
	r.Descriptors, r.DeviceMappings = len(fds), strings.Count(string(maps), "/dev/infiniband/")
	r.Pinned = Pinned(t)
	return r
}

// Pinned returns how many bytes of the process's memory count against its locked-memory limit.
func Pinned(t testing.TB) int {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	OK(t, err)
	_, rest, _ := strings.Cut(string(status), "VmPin:")
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	OK(t, err)
	return kib << 10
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
				stacks := make([]byte, 64<<10)
				stacks = stacks[:runtime.Stack(stacks, true)]
				t.Fatalf("leak:\nbefore %+v\nafter  %+v\n%s", before, after, stacks)
			}
		}
	}
}
