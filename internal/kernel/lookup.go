package kernel

import (
	"context"
	"net"
	"net/netip"
)

func (local) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}
