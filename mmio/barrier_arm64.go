package mmio

// FromDevice orders the load that showed an entry to be ours before the loads of
// its contents, and of the data that it announces.
func FromDevice()

// ToDevice orders the stores of a queue's entries before the store of its
// doorbell record.
func ToDevice()
