package uverbs

import (
	"errors"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
)

// PagedOps is a set of the operations that may meet a missing page of an [OnDemand] MR. Any other fails there.
type PagedOps uint32

// The operations. The three that name a peer's memory count for both ends.
const (
	PagedSend PagedOps = 1 << iota
	PagedRecv
	PagedWrite
	PagedRead
	PagedAtomic
	// PagedSRQ is the device's claim for the receives of an SRQ. On mlx5 this package refuses those all the same.
	PagedSRQ
)

// String lists the operations, such as PagedSend|PagedRecv.
func (p PagedOps) String() string {
	return flagNames(uint32(p), "PagedSend", "PagedRecv", "PagedWrite", "PagedRead", "PagedAtomic", "PagedSRQ")
}

// MemoryAttr says what a device can register, beyond pinned memory of the process. A call that needs what it
// lacks fails with an error that matches errors.ErrUnsupported. rxe counts as having no on-demand paging, since
// the kernels that offer it misplace data.
type MemoryAttr struct {
	DMABuf   bool // [PD.RegisterDMABuf]
	OnDemand bool // the access [OnDemand], and [MR.Prefetch]
	Implicit bool // [PD.RegisterImplicit]

	RC, UC, UD, XRC PagedOps // what each transport can do on demand

	Reregister      bool // [MR.Reregister]
	ReregisterBytes bool // also with a change that pins anew: see [MRChange]
}

// QueryMemory returns what the device can register. It creates nothing.
func (c *Context) QueryMemory() (attr MemoryAttr, err error) {
	err = c.do("query memory", func() (err error) {
		attr, err = c.queryPaging()
		if err != nil {
			return err
		}
		// No query tells of these two. But the kernel finds a command invalid only if it has a handler for it.
		// Software devices have the one for dma-bufs, and no use for it. On most cards it rests on paging.
		dmaBuf := c.file.Ioctl(c.NewCommand(abi.UVERBS_OBJECT_MR, abi.UVERBS_METHOD_REG_DMABUF_MR))
		usable := c.provider.PinsDMABufs || attr.OnDemand && !c.provider.Software
		attr.DMABuf = errors.Is(dmaBuf, syscall.EINVAL) && usable
		_, reregister := c.reregister(abi.ReregMR{})
		attr.Reregister = errors.Is(reregister, syscall.EINVAL)
		attr.ReregisterBytes = attr.Reregister && !c.provider.KeepsMRPages
		return nil
	})
	return attr, err
}

// queryPaging returns the part of a MemoryAttr that is about on-demand paging.
func (c *Context) queryPaging() (MemoryAttr, error) {
	if c.provider.FaultyPaging {
		return MemoryAttr{}, nil
	}
	const explicit, implicit = 1 << 0, 1 << 1
	const op = abi.IB_USER_VERBS_EX_CMD_QUERY_DEVICE | abi.IB_USER_VERBS_CMD_FLAG_EXTENDED
	var resp abi.ExQueryDeviceResp
	if err := c.writeExtended(op, abi.Bytes(new(abi.ExQueryDevice)), abi.Bytes(&resp)); err != nil {
		return MemoryAttr{}, err
	}
	general, each := resp.ODPCaps.GeneralCaps, resp.ODPCaps.PerTransportCaps
	return MemoryAttr{
		OnDemand: general&explicit != 0, Implicit: general&implicit != 0,
		RC: PagedOps(each.RcODPCaps), UC: PagedOps(each.UcODPCaps), UD: PagedOps(each.UDODPCaps),
		XRC: PagedOps(resp.XrcODPCaps),
	}, nil
}

// lacksPaging reports whether the device is known to have no on-demand paging.
func (c *Context) lacksPaging() bool {
	attr, err := c.queryPaging()
	return err == nil && !attr.OnDemand
}
