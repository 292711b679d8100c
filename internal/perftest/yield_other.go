//go:build !linux

package perftest

// yield has nothing to do where the only device is the simulated one.
func yield() {}
