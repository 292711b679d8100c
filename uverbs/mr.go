package uverbs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"unsafe"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/pages"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/mmio"
)

// Access says what may be done to an MR, or through a QP. The local device may
// always read an MR.
type Access uint32

// The kinds of access, which may be combined. On an MR, RemoteWrite and
// RemoteAtomic need LocalWrite too.
const (
	LocalWrite   Access = abi.IB_UVERBS_ACCESS_LOCAL_WRITE // receives, reads and atomics may fill it
	RemoteWrite  Access = abi.IB_UVERBS_ACCESS_REMOTE_WRITE
	RemoteRead   Access = abi.IB_UVERBS_ACCESS_REMOTE_READ
	RemoteAtomic Access = abi.IB_UVERBS_ACCESS_REMOTE_ATOMIC
	WindowBind   Access = abi.IB_UVERBS_ACCESS_MW_BIND // memory windows may be bound to it
	// RelaxedOrdering lets the device's writes reach memory out of order, which is faster
	// on some machines. A completion still means that all of them have, but the last byte
	// of a write no longer vouches for the rest. A device may ignore it.
	RelaxedOrdering Access = abi.IB_UVERBS_ACCESS_RELAXED_ORDERING
	// OnDemand pins nothing: the device asks the kernel for each page as it needs it, and the kernel may
	// take it back. So the MR may be a mapped file, or larger than memory, and does not count against the
	// locked-memory limit. A request that meets a page which cannot be had fails, as for a bad address.
	// See [Context.QueryMemory] and [MR.Prefetch].
	OnDemand Access = abi.IB_UVERBS_ACCESS_ON_DEMAND

	remoteAccess = RemoteWrite | RemoteRead | RemoteAtomic
	knownAccess  = LocalWrite | remoteAccess | WindowBind | RelaxedOrdering | OnDemand
)

// String lists the flags, such as LocalWrite|RemoteRead.
func (a Access) String() string {
	return flagNames(uint32(a), []string{
		"LocalWrite", "RemoteWrite", "RemoteRead", "RemoteAtomic", "WindowBind", 6: "OnDemand", 20: "RelaxedOrdering",
	}...)
}

// flagNames joins the names of the bits set, counting from bit 0.
func flagNames(flags uint32, names ...string) string {
	var set []string
	for bit, name := range names {
		if flags&(1<<bit) != 0 && name != "" {
			set = append(set, name)
			flags &^= 1 << bit
		}
	}
	if flags != 0 || set == nil {
		set = append(set, fmt.Sprintf("%#x", flags))
	}
	return strings.Join(set, "|")
}

// An MR is a memory region: bytes that are pinned for the device, and count
// against the process's locked-memory limit, unless they are [OnDemand] or a dma-buf's.
// It is safe for concurrent use.
type MR struct {
	object
	pd     *PD
	region region.Region
	access Access
	block  pages.Block // for Close to free

	pinnedWritable bool // whether the kernel took its pages for writing
	view           bool // of an ImplicitMR, so that the kernel does not know it
}

// Register registers the caller's bytes, from the Go heap or a mapping. The MR
// keeps heap memory alive until it is closed; a mapping is the caller's to keep.
// An empty b gives [ErrEmptyBuffer].
//
// The same bytes may be in several MRs, of any PDs. Each counts against the
// locked-memory limit.
//
// Without LocalWrite, write to the bytes before you register them. For a page that
// was never written, some older drivers pin a shared page of zeros, and the device
// misses what is written later. [PD.Alloc] sees to that itself.
func (pd *PD) Register(b []byte, access Access) (*MR, error) {
	return pd.registerOwn(b, nil, access)
}

// RegisterAt is [PD.Register] with a chosen IOVA: the address by which peers name the
// first byte. That hides the real one, or makes addresses offsets. It must lie as far
// into its page as b does, so 0 needs memory that starts a page.
func (pd *PD) RegisterAt(b []byte, iova uint64, access Access) (*MR, error) {
	return pd.registerOwn(b, &iova, access)
}

func (pd *PD) registerOwn(b []byte, iova *uint64, access Access) (*MR, error) {
	if err := pd.checkMR(len(b), access); err != nil {
		return nil, pd.ctx.fail(opRegister, err)
	}
	return pd.register(pages.Block{Bytes: b[:len(b):len(b)]}, iova, access)
}

const (
	opRegister = "register MR"
	pinInstead = "leave out the access OnDemand, and register memory that can be pinned"
)

func (pd *PD) checkMR(size int, access Access) error {
	limit := pd.ctx.limits.MaxMRSize
	switch {
	case size == 0:
		return ErrEmptyBuffer
	case size < 0:
		return cause.Newf(ErrInvalid, "the size is negative: %d", size)
	case uint64(size) > limit:
		return cause.Newf(ErrLimit, "the size is %d, and the limit is %d", size, limit)
	}
	return cmp.Or(checkAccess(access), pd.ctx.checkSRDAccess(access), pd.ctx.checkPagedAccess(access))
}

// checkPagedAccess refuses OnDemand where the kernel would take it and then go wrong.
func (c *Context) checkPagedAccess(access Access) error {
	if access&OnDemand != 0 && c.provider.FaultyPaging {
		return lacks("on-demand paging, or only one that misplaces data: " + pinInstead)
	}
	return nil
}

func checkAccess(access Access) error {
	switch {
	case access&^knownAccess != 0:
		return cause.Newf(ErrInvalid, "unknown access %v", access&^knownAccess)
	case access&(RemoteWrite|RemoteAtomic) != 0 && access&LocalWrite == 0:
		return cause.Newf(ErrInvalid, "access %v needs LocalWrite too", access)
	}
	return nil
}

func (pd *PD) register(block pages.Block, iova *uint64, access Access) (*MR, error) {
	c, memory := pd.ctx, block.Bytes
	mr := &MR{object: object{kind: "MR"}, pd: pd, access: access, block: block}
	r := &mr.region
	mr.describe(memory, mmio.Address(memory))
	if iova != nil {
		if c.provider.IgnoresIOVA && *iova != r.IOVA {
			return nil,
				c.fail(opRegister, lacks("choice of an MR's address: use Register, and tell the peer its Remote"))
		}
		if err := checkIOVA(*iova, r.IOVA%uint64(os.Getpagesize()), len(memory)); err != nil {
			return nil, c.fail(opRegister, err)
		}
		r.IOVA = *iova
	}
	err := c.create(opRegister, &mr.object, mr, []*object{&pd.object}, func() error {
		return mr.registerKernel(mr.ownRange())
	})
	if err != nil {
		return nil, err
	}
	return mr, nil
}

// describe fills in what follows from the memory and the access of an MR that is not yet open.
func (mr *MR) describe(memory []byte, iova uint64) {
	r := &mr.region
	r.Memory = memory // this store also keeps the bytes off the caller's stack
	r.Size, r.IOVA, r.Bindable = len(memory), iova, mr.access&WindowBind != 0
	if mr.access&OnDemand != 0 {
		r.Kind = region.Paged
	}
	mr.pinnedWritable = mr.access&(LocalWrite|WindowBind) != 0
}

// ownRange returns the part of a registration that names the MR's bytes.
func (mr *MR) ownRange() abi.RegMR {
	return abi.RegMR{Start: mmio.Address(mr.region.Memory), Length: uint64(mr.Len()), HcaVa: mr.region.IOVA}
}

// registerKernel registers a range with the MR's PD and access, and opens the MR.
func (mr *MR) registerKernel(request abi.RegMR) error {
	err := mr.takeKeys(request)
	if err != nil {
		return err
	}
	mr.open()
	return nil
}

// takeKeys makes the kernel's object, which gives the MR its handle and keys.
func (mr *MR) takeKeys(request abi.RegMR) error {
	request.PDHandle, request.AccessFlags = mr.pd.handle, uint32(mr.access)
	var resp abi.RegMRResp
	if err := mr.ctx.writeExtended(abi.IB_USER_VERBS_CMD_REG_MR, abi.Bytes(&request), abi.Bytes(&resp)); err != nil {
		return mr.explainRegister(err)
	}
	mr.handle, mr.region.LKey, mr.region.RKey = resp.MRHandle, resp.Lkey, resp.Rkey
	return nil
}

// open lets requests use an MR that has its keys.
func (mr *MR) open() {
	mr.region.Open(mr.pd.number, mr.access&LocalWrite != 0)
	mr.ctx.driver.AddRegion(&mr.region)
}

// explainRegister finds why the kernel refused to register mr.
func (mr *MR) explainRegister(err error) error {
	c, size := mr.ctx, mr.Len()
	lacksPaging := c.lacksPaging()
	if mr.access&OnDemand != 0 {
		if lacksPaging { // which Linux 6.1 calls invalid
			return lacks("on-demand paging: " + pinInstead)
		}
		return hint(err, syscall.ENOMEM, "the driver keeps 16 bytes for each page: split the memory into smaller MRs")
	}
	err = pages.ExplainPin(err, size)
	if errors.Is(err, ErrLockedMemory) {
		if lacksPaging {
			return err
		}
		return cause.New(err, err.Error()+"; or add the access OnDemand, which pins nothing")
	}
	// The range may touch a page more than its size takes.
	largest := c.provider.LargestMRGiB
	if largest != 0 && size > largest<<30-os.Getpagesize() {
		err = hint(err, syscall.ENOMEM, fmt.Sprintf("in some kernels %s holds at most %d GiB of pages in one MR, "+
			"however much memory is free: split the buffer into smaller MRs", c.provider.Name, largest))
	}
	fix := "the memory is not mapped or cannot be pinned, as when it is read-only or belongs to a file on disk; " +
		"a writable mapping of such a file needs the access OnDemand"
	if lacksPaging {
		fix += ", which this device lacks"
	}
	return hint(err, syscall.EFAULT, fix)
}

// checkIOVA checks the IOVA of length bytes, which start own bytes into their page.
func checkIOVA(iova, own uint64, length int) error {
	page := uint64(os.Getpagesize())
	if iova%page != own {
		return cause.Newf(ErrInvalid, "the IOVA %#x lies %d bytes into its page, and the memory %d; they must agree",
			iova, iova%page, own)
	}
	if iova+uint64(length) < iova {
		return cause.Newf(ErrInvalid, "%d bytes from the IOVA %#x pass the last address", length, iova)
	}
	return nil
}

// Bytes returns the registered memory, or nil once the MR is closed. A dma-buf's MR has none.
func (mr *MR) Bytes() []byte {
	if mr.region.Closed() {
		return nil
	}
	return mr.region.Memory
}

// Len returns the size in bytes.
func (mr *MR) Len() int { return mr.region.Size }

// Slice returns length bytes of the MR, from offset, for a request. If those are
// not all within the MR, or come to 2 GiB or more, the Buf has no bytes, and
// posting it fails with [ErrOutOfRange].
func (mr *MR) Slice(offset, length int) Buf { return Buf(mr.region.Slice(offset, length)) }

// BufOf returns the Buf whose bytes are b, which is any part of [MR.Bytes]. If b is not all within
// the MR, posting the Buf fails with [ErrOutOfRange]. An empty b gives the zero Buf.
func (mr *MR) BufOf(b []byte) Buf {
	if len(b) == 0 {
		return Buf{}
	}
	if mr.region.Memory == nil {
		return mr.Slice(-1, 0)
	}
	// Registered memory is never on a stack, so a b that moves is outside it wherever it is.
	offset := uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(mr.region.Memory)))
	return mr.Slice(int(offset), len(b))
}

// Remote returns what a peer needs to reach the MR: the address of its first
// byte, and its rkey.
func (mr *MR) Remote() Remote { return Remote{Addr: mr.region.IOVA, Key: mr.region.RKey} }

// LKey returns the key by which local requests name the MR. A Buf carries it.
func (mr *MR) LKey() uint32 { return mr.region.LKey }

// Access returns the access that the MR was registered with.
func (mr *MR) Access() Access { return mr.access }

// String names the MR.
func (mr *MR) String() string {
	if mr.region.Kind == region.Implicit {
		return fmt.Sprintf("implicit MR %#x", mr.LKey())
	}
	return fmt.Sprintf("MR %#x (%d bytes)", mr.LKey(), mr.Len())
}

// Close deregisters the memory, and frees it if it came from Alloc. Posting one
// of its Bufs then fails with [ErrClosed], and a request that is already posted
// may complete with an error. If Close fails, the MR is still open and has its
// memory, and Close may be called again.
//
// Close does not revoke the MR's keys for good. mlx5 gives them to the next MR of
// about that size, and Alloc may return the same address too. A peer that kept the
// old [Remote] then reaches the new MR, and so may the device, for a request that
// was left posted. Let both finish first. To lend memory and take it back, bind an
// [MW]: its key changes with each bind.
func (mr *MR) Close() error { return mr.close() }

func (mr *MR) release(force bool) error {
	if mr.view {
		mr.region.Close()
		return nil
	}
	err := mr.deregister()
	if err != nil && !force {
		return err
	}
	mr.region.Close()
	mr.ctx.driver.RemoveRegion(&mr.region)
	return errors.Join(err, mr.block.Free())
}

// deregister destroys the kernel's object.
func (mr *MR) deregister() error {
	err := mr.destroyKernel(abi.UVERBS_OBJECT_MR, abi.UVERBS_METHOD_MR_DESTROY, nil)
	if errors.Is(err, syscall.EINVAL) && mr.region.Bindable {
		return cause.New(ErrInUse, "a memory window is bound to the MR: invalidate or close it first")
	}
	return err
}
