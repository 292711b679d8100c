package uverbs

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/mmio"
)

// An MRChange is what [MR.Reregister] changes. A nil field stays as it is.
//
// Some changes pin the memory anew, which needs [MemoryAttr.ReregisterBytes]. Those are new Bytes, any change
// from or to an OnDemand MR, and the first LocalWrite or WindowBind for pages that were pinned without either.
type MRChange struct {
	PD     *PD // of the same context
	Access *Access
	Bytes  []byte // as for [PD.Register]; peers name them by their address
}

// The flags of the command.
const (
	changeRange = 1 << iota
	changePD
	changeAccess
)

// Reregister replaces mr with an MR that differs as change says. For pinned memory that is one command, and often
// cheaper than closing and registering. [Context.QueryMemory] says whether the device can do it. A dma-buf's MR
// cannot be replaced, nor a view of an [ImplicitMR].
//
// On success mr is closed: posting one of its Bufs, or its Pool's, fails with [ErrClosed], and a request that is
// still posted may fail with [LocalProtection]. Memory from [PD.Alloc] passes to the new MR, or is freed if the
// new Bytes lie elsewhere. The keys may or may not change. So give peers the new Remote, but do not count on the
// old one to fail.
//
// On failure mr stays open, with its memory. If the device itself has failed midway, mr's requests fail: close it.
func (mr *MR) Reregister(change MRChange) (*MR, error) {
	next := &MR{object: object{kind: "MR"}, pd: cmp.Or(change.PD, mr.pd), access: mr.access}
	if change.Access != nil {
		next.access = *change.Access
	}
	if change.Bytes != nil {
		next.describe(change.Bytes[:len(change.Bytes):len(change.Bytes)], mmio.Address(change.Bytes))
	} else {
		next.describe(mr.region.Memory, mr.region.IOVA)
	}
	err := mr.ctx.create("re-register MR", &next.object, next, []*object{&next.pd.object}, func() error {
		mr.mu.Lock()
		defer mr.mu.Unlock()
		err := mr.checkChange(next, change)
		if err != nil {
			return err
		}
		if (mr.access|next.access)&OnDemand != 0 {
			err = mr.replaceInKernel(next)
		} else {
			err = mr.changeInKernel(next, change)
		}
		if err != nil {
			return err
		}
		mr.yieldTo(next)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}

// checkChange says why change cannot turn mr into next.
func (mr *MR) checkChange(next *MR, change MRChange) error {
	switch {
	case mr.closed:
		return mr.errClosed()
	case mr.view || mr.region.Kind == region.DMABuf:
		return cause.New(errors.ErrUnsupported,
			"a dma-buf's MR, or a view of an implicit one, cannot be changed: close it, and make another")
	case change.PD == nil && change.Access == nil && change.Bytes == nil:
		return cause.New(ErrInvalid, "the MRChange is empty: set PD, Access or Bytes")
	}
	return next.pd.checkMR(next.Len(), next.access)
}

// replaceInKernel gives next an object of its own, and destroys mr's. It serves for paged memory, where the
// kernel's command varies with its age. Linux 5.10 will not change a paged MR, and ruins one that is to become paged.
func (mr *MR) replaceInKernel(next *MR) error {
	err := next.takeKeys(next.ownRange())
	if err != nil {
		return err
	}
	err = mr.deregister()
	if err != nil {
		return errors.Join(err, next.deregister())
	}
	return nil
}

// changeInKernel has the kernel change mr's object, which next then takes over.
func (mr *MR) changeInKernel(next *MR, change MRChange) error {
	request := mr.requestFor(next, change)
	resp, err := mr.ctx.reregister(request)
	if err != nil {
		return next.explainReregister(err, request.Flags)
	}
	next.handle, next.region.LKey, next.region.RKey = mr.handle, resp.Lkey, resp.Rkey
	if request.Flags&changeRange == 0 {
		next.pinnedWritable = mr.pinnedWritable
	}
	return nil
}

// requestFor returns the command that turns mr into next.
func (mr *MR) requestFor(next *MR, change MRChange) abi.ReregMR {
	request := abi.ReregMR{MRHandle: mr.handle}
	if change.PD != nil {
		request.Flags |= changePD
		request.PDHandle = change.PD.handle
	}
	if change.Access != nil {
		request.Flags |= changeAccess
		request.AccessFlags = uint32(next.access)
	}
	// Older kernels would let the device write to pages that were pinned only for reading, such as the shared
	// page of zeros.
	gainsWrite := next.pinnedWritable && !mr.pinnedWritable
	if change.Bytes != nil || gainsWrite {
		request.Flags |= changeRange
		request.Start, request.HcaVa = mmio.Address(next.region.Memory), next.region.IOVA
		request.Length = uint64(next.Len())
	}
	return request
}

func (c *Context) reregister(request abi.ReregMR) (resp abi.ReregMRResp, err error) {
	err = c.file.Ioctl(c.NewWrite(abi.IB_USER_VERBS_CMD_REREG_MR, abi.Bytes(&request), abi.Bytes(&resp)))
	return resp, err
}

// explainReregister finds why the kernel refused to make mr out of another.
func (mr *MR) explainReregister(err error, flags uint32) error {
	if !errors.Is(err, syscall.EOPNOTSUPP) {
		return mr.explainRegister(err)
	}
	what := "change an MR"
	if flags&changeRange != 0 {
		what = "pin an MR's memory anew"
	}
	return cause.New(err, "the device cannot "+what+": close it, and register again")
}

// yieldTo closes mr, whose place in the kernel next has taken, and opens next.
func (mr *MR) yieldTo(next *MR) {
	c := mr.ctx
	c.mu.Lock()
	mr.closed = true
	c.mu.Unlock()
	mr.leave()
	mr.region.Close()
	c.driver.RemoveRegion(&mr.region)
	next.open()

	offset := mmio.Address(next.region.Memory) - mmio.Address(mr.block.Bytes)
	if offset < uint64(len(mr.block.Bytes)) {
		next.block = mr.block
		return
	}
	_ = mr.block.Free() // fails only for memory that is not a mapping
}
