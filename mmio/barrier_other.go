//go:build !arm64

package mmio

// FromDevice orders the load that showed an entry to be ours before the loads of
// its contents, and of the data that it announces. amd64 keeps loads from
// ordinary memory in order, so there it is no instruction. That first load must
// be atomic, to hold the compiler to the order.
func FromDevice() {}

// ToDevice orders the stores of a queue's entries before the store of its
// doorbell record. amd64 keeps stores to ordinary memory in order, so there it
// is no instruction.
func ToDevice() {}
