package sim

import (
	"os"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
)

// The kinds of access to an MR, or through a QP.
const (
	allowLocalWrite = abi.IB_UVERBS_ACCESS_LOCAL_WRITE
	allowWrite      = abi.IB_UVERBS_ACCESS_REMOTE_WRITE
	allowRead       = abi.IB_UVERBS_ACCESS_REMOTE_READ
	allowAtomic     = abi.IB_UVERBS_ACCESS_REMOTE_ATOMIC
	allowRemote     = allowWrite | allowRead | allowAtomic
)

// A pd is a protection domain.
type pd struct {
	users
	host *Host
}

func (*pd) destroy() {}

func (c *call) allocPD() error {
	if c.room(driverOut) < sizeOf[abi.Mlx5AllocPDResp]() {
		return syscall.EFAULT
	}
	handle := c.add(&pd{host: c.host})
	c.reply(coreOut, abi.Bytes(&abi.AllocPDResp{PDHandle: handle}))
	c.reply(driverOut, abi.Bytes(&abi.Mlx5AllocPDResp{Pdn: handle + 1}))
	return nil
}

// An mr is what a key leads to.
type mr struct {
	users
	pd     *pd
	key    uint32
	access uint32
	iova   uint64
	memory []byte
}

func (m *mr) destroy() {
	delete(m.pd.host.keys, m.key)
	m.pd.users--
}

func (c *call) registerMR() error {
	const known = abi.IB_UVERBS_ACCESS_HUGETLB<<1 - 1 | abi.IB_UVERBS_ACCESS_OPTIONAL_RANGE
	r, err := coreRequest[abi.RegMR](c)
	if err != nil {
		return err
	}
	access := r.AccessFlags
	switch {
	case (r.Start^r.HcaVa)%uint64(os.Getpagesize()) != 0, access&^known != 0,
		access&(allowWrite|allowAtomic) != 0 && access&allowLocalWrite == 0:
		return syscall.EINVAL
	case access&abi.IB_UVERBS_ACCESS_ON_DEMAND != 0:
		return syscall.EOPNOTSUPP
	}
	m := &mr{access: access, iova: r.HcaVa}
	if m.pd, err = lookup[*pd](c.file, uint64(r.PDHandle)); err != nil {
		return err
	}
	if m.memory, err = pin(r.Start, r.Length, access&(allowLocalWrite|abi.IB_UVERBS_ACCESS_MW_BIND) != 0); err != nil {
		return err
	}
	m.key = c.host.newKey()
	c.host.keys[m.key] = m
	m.pd.users++
	c.reply(coreOut, abi.Bytes(&abi.RegMRResp{MRHandle: c.add(m), Lkey: m.key, Rkey: m.key}))
	return nil
}

// newKey returns an index of 24 bits and a tag of 8. The tag differs from host to
// host, so that a key is no good on the wrong one.
func (h *Host) newKey() uint32 {
	const firstIndex = 0x1000 // clear of endOfList
	for {
		h.lastKey = max((h.lastKey+1)&mask24, firstIndex)
		if key := h.lastKey<<8 | uint32(h.lid&0xff); h.keys[key] == nil && h.windows[h.lastKey] == nil {
			return key
		}
	}
}

// translate returns the memory that a key and an address name. It returns nil
// unless all of it is in an MR of the PD that allows the access.
func (p *pd) translate(key uint32, addr, length uint64, access uint32) []byte {
	m := p.host.keys[key]
	if m == nil || m.pd != p || m.access&access != access || addr < m.iova {
		return nil
	}
	offset, size := addr-m.iova, uint64(len(m.memory))
	if offset > size || length > size-offset {
		return nil
	}
	return m.memory[offset : offset+length]
}
