package spin

import "golang.org/x/sys/unix"

// yield lets other threads have the CPU, if any want it.
func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
