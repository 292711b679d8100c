package pages

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/pureverbs/pureverbs/internal/cause"
)

// ErrLockedMemory is uverbs.ErrLockedMemory.
var ErrLockedMemory = cause.New(syscall.ENOMEM, "over the locked-memory limit")

// RaiseLimit says how to get more locked memory.
const RaiseLimit = "raise it with ulimit -l, memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity under systemd, " +
	"or docker run --ulimit memlock=-1; CAP_IPC_LOCK lifts it"

// ExplainPin names the locked-memory limit, if that is why the kernel refused to pin size bytes.
func ExplainPin(err error, size int) error {
	if !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	// The range may touch a page more at each end.
	if limit, pinned, ok := Locked(); ok && pinned+uint64(size+2*os.Getpagesize()) > limit && !Exempt(os.DirFS("/proc")) {
		return cause.Newf(errors.Join(ErrLockedMemory, err), "pinning %d bytes is over the locked-memory limit of %d bytes, of which %d are in use: %s",
			size, limit, pinned, RaiseLimit)
	}
	return err
}

// Exempt reports whether the locked-memory limit leaves this process alone. That takes
// CAP_IPC_LOCK in the first user namespace: a rootless container's does not count.
func Exempt(proc fs.FS) bool {
	const ipcLock = 1 << 14
	status, _ := fs.ReadFile(proc, "self/status")
	_, rest, _ := strings.Cut(string(status), "\nCapEff:")
	var capabilities uint64
	_, _ = fmt.Sscanf(rest, "%x", &capabilities)
	users, err := fs.ReadFile(proc, "self/uid_map") // absent if the kernel has no user namespaces
	return capabilities&ipcLock != 0 && (err != nil || strings.Contains(string(users), " 4294967295"))
}
