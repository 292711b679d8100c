package provider

import "fmt"

// A WC is a work completion. It holds no pointers.
//
// When Status is not Success, only ID, QPN, Status, VendorErr and the flag
// [Received] are set, and the QP has moved to the Error state.
type WC struct {
	ID     uint64 // of the request
	Status Status
	Op     Opcode // of the request; OpRecv or OpRecvWrite for a receive
	Flags  WCFlags
	_      uint8
	QPN    uint32 // the local QP
	Len    uint32 // the bytes that a receive, read or atomic got; otherwise 0
	Imm    uint32 // immediate data in host order, with the flag HasImm

	VendorErr uint32 // the device's own code for a failure
}

// WCFlags describe a completion.
type WCFlags uint8

// The flags of a completion.
const (
	Received WCFlags = 1 << iota // it is from a receive queue
	HasImm                       // Imm holds the sender's immediate data
)

// Err returns nil if the request succeeded, and otherwise its [Status].
func (c *WC) Err() error {
	if c.Status == Success {
		return nil
	}
	return c.Status
}

// String describes the completion, with only the fields that are set.
func (c WC) String() string {
	if c.Status != Success {
		queue, vendor := "send", ""
		if c.Flags&Received != 0 {
			queue = "receive"
		}
		if c.VendorErr != 0 {
			vendor = fmt.Sprintf(" (vendor error %#x)", c.VendorErr)
		}
		return fmt.Sprintf("request %d on the %s queue of QP %d: %v%s", c.ID, queue, c.QPN, c.Status, vendor)
	}
	s := fmt.Sprintf("request %d on QP %d: %v", c.ID, c.QPN, c.Op)
	if c.Len != 0 {
		s += fmt.Sprintf(", %d bytes", c.Len)
	}
	if c.Flags&HasImm != 0 {
		s += fmt.Sprintf(", immediate %#x", c.Imm)
	}
	return s
}
