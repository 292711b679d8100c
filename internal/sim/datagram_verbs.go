package sim

import (
	"net/netip"
	"slices"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/ib"
)

// An ah is an address handle. The card knows nothing of it: each WQE has the whole
// address, and the kernel only finds the MAC.
type ah struct {
	users
	pd *pd
}

func (a *ah) destroy() { a.pd.users-- }

func (c *call) createAH() error {
	const leastReply = 10 // up to the end of the MAC
	r, err := coreRequest[abi.CreateAH](c)
	if err != nil {
		return err
	}
	roce := !c.host.fabric.infiniBand
	if r.Attr.PortNum != 1 || roce && c.room(driverOut) < leastReply {
		return syscall.EINVAL
	}
	p, err := lookup[*pd](c.file, uint64(r.PDHandle))
	if err != nil {
		return err
	}
	route := &r.Attr.GRH
	if err := c.host.resolve(&abi.QPDest{DGID: route.DGID, SGIDIndex: route.SGIDIndex, IsGlobal: r.Attr.IsGlobal}); err != nil {
		return err
	}
	if roce {
		c.reply(driverOut, abi.Bytes(&abi.Mlx5CreateAHResp{ResponseLength: leastReply, Dmac: c.host.fabric.macOf(netip.AddrFrom16(route.DGID))}))
	}
	p.users++
	c.reply(coreOut, abi.Bytes(&abi.CreateAHResp{AHHandle: c.add(&ah{pd: p})}))
	return nil
}

// macOf returns the Ethernet address of a group or a host, or else zeros.
func (f *Fabric) macOf(gid netip.Addr) (mac [6]byte) {
	b := gid.As16()
	switch h := f.byGID[gid]; {
	case gid.IsMulticast() && gid.Is4In6():
		return [6]byte{0x01, 0x00, 0x5e, b[13] & 0x7f, b[14], b[15]}
	case gid.IsMulticast():
		return [6]byte{0x33, 0x33, b[12], b[13], b[14], b[15]}
	case h != nil:
		b = h.linkLocal().As16()
		return [6]byte{b[8] ^ 2, b[9], b[10], b[13], b[14], b[15]}
	}
	return mac
}

// A membership is what uverbs notes of an attachment. The card goes by the GID alone.
type membership struct {
	gid netip.Addr
	lid uint16
}

func isGroupLID(lid uint16) bool { return lid >= 0xc000 && lid != 0xffff }

// groupRequest reads a command to attach or detach, which have one layout.
func (c *call) groupRequest() (*qp, membership, error) {
	r, err := coreRequest[abi.AttachMcast](c)
	if err != nil {
		return nil, membership{}, err
	}
	q, err := lookup[*qp](c.file, uint64(r.QPHandle))
	return q, membership{netip.AddrFrom16(r.GID), r.Mlid}, err
}

func (c *call) attach() error {
	q, m, err := c.groupRequest()
	if err != nil || slices.Contains(q.groups, m) {
		return err
	}
	if !m.gid.IsMulticast() || q.kind != ib.UD || c.host.fabric.infiniBand && !isGroupLID(m.lid) {
		return syscall.EINVAL
	}
	if members := c.host.groups[m.gid]; !slices.Contains(members, q) {
		if len(members) == maxGroupQPs || members == nil && len(c.host.groups) == maxGroups {
			return syscall.ENOMEM
		}
		c.host.groups[m.gid] = append(members, q)
	}
	q.groups = append(q.groups, m)
	return nil
}

func (c *call) detach() error {
	q, m, err := c.groupRequest()
	if err != nil {
		return err
	}
	i := slices.Index(q.groups, m)
	if i < 0 {
		return syscall.EINVAL
	}
	q.groups = slices.Delete(q.groups, i, i+1)
	q.leave(m.gid)
	return nil
}

func (q *qp) leave(gid netip.Addr) {
	groups := q.host.groups
	if groups[gid] = slices.DeleteFunc(groups[gid], func(o *qp) bool { return o == q }); len(groups[gid]) == 0 {
		delete(groups, gid)
	}
}
