package providers

import "github.com/pureverbs/pureverbs/internal/driver"

// Traits are the ways in which a driver differs from that of an InfiniBand or RoCE card, whose
// traits are all zero.
type Traits struct {
	Software      bool // the kernel does the work on our CPUs, so a loop that spins takes time from it
	SilentRemoval bool // no event says that the device has gone, so its node must be watched
	SilentFailure bool // a port that goes down may put its QPs in Error, with no event for them
	OneNamespace  bool // it routes, and listens on a UDP socket, only in the namespace of its own interface
	IgnoresRate   bool // it takes any Path.RateCode

	// KernelConnects says that the connection manager takes a QP to RTS inside the kernel, and
	// that nothing else can. A QP serves one connection, and cannot be reset.
	KernelConnects bool
	// LeavesSRQAtOnce says that a QP is done with its SRQ when the move to Error returns. No
	// event says so.
	LeavesSRQAtOnce bool

	// OnlyDatagrams says that its QPs are UD and SRD, and have only a datagram's attributes. A GID alone
	// names a peer, the port's MaxMessage limits a send, and no connection manager serves it.
	OnlyDatagrams bool

	OnlyRC      bool       // it has no other type of QP
	IgnoresIOVA bool       // a peer must name an MR's bytes by their address in our process
	Lacks       driver.Ops // operations that it does not have, though no query says so

	KeepsMRPages bool // a re-registration cannot give an MR other pages
	PinsDMABufs  bool // it registers dma-bufs, though it has no on-demand paging

	// FaultyPaging says that the on-demand paging which its driver may offer gives wrong results, with no
	// error. Only moving data would tell a mended driver from the others, so none is trusted.
	FaultyPaging bool

	// UnnumberedAHs, if set, says that a datagram names its AH by a number that the driver gives.
	// It is the most AHs that the driver offered before it gave numbers.
	UnnumberedAHs int
	// LargestMRGiB, if set, is the most that some kernels hold in one MR, whatever limit they report.
	LargestMRGiB int
}
