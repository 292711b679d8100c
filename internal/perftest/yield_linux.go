package perftest

import "syscall"

// yield offers this CPU to any thread that waits for it.
func yield() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
