package rdmanet

import (
	"net"
	"net/netip"
)

const network = "rdma"

// An Addr is one end of a connection. It has the fields of a [net.TCPAddr].
type Addr struct {
	IP   net.IP
	Port int
	Zone string // of a link-local IPv6 address
}

func newAddr(a netip.AddrPort) *Addr { return (*Addr)(net.TCPAddrFromAddrPort(a)) }

// Network returns "rdma".
func (*Addr) Network() string { return network }

// String returns host:port, as [Dial] takes it.
func (a *Addr) String() string { return (*net.TCPAddr)(a).String() }

// AddrPort returns a as a [netip.AddrPort].
func (a *Addr) AddrPort() netip.AddrPort { return (*net.TCPAddr)(a).AddrPort() }
