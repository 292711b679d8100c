package sim

import (
	"syscall"

	"github.com/pureverbs/pureverbs/abi"
)

// anyQP is the QPN of a window that is tied to none.
const anyQP = mask24

// A window is an indirect key: it leads to a piece of whatever another key then leads
// to. The card knows its type only by whether a peer may invalidate it.
type window struct {
	users
	pd            *pd
	peerMayRevoke bool

	key, qpn      uint32
	free          bool
	access        uint32
	start, length uint64
	target        piece
}

func (c *call) allocMW() error {
	r, err := coreRequest[abi.AllocMW](c)
	if err != nil {
		return err
	}
	w := &window{free: true, qpn: anyQP, peerMayRevoke: r.MWType == 2}
	if w.pd, err = lookup[*pd](c.file, uint64(r.PDHandle)); err != nil {
		return err
	}
	switch extra, clean := decode[abi.Mlx5AllocMW](c.input(driverIn)); {
	case r.MWType != 1 && r.MWType != 2:
		return syscall.EINVAL
	case !clean, extra.CompMask != 0, extra.Reserved1 != 0, extra.Reserved2 != 0:
		return syscall.EOPNOTSUPP
	}
	w.key = c.host.newKey()
	c.host.windows[w.key>>8] = w
	w.pd.users++
	c.reply(coreOut, abi.Bytes(&abi.AllocMWResp{MWHandle: c.add(w), Rkey: w.key}))
	return nil
}

func (w *window) destroy() {
	delete(w.pd.host.windows, w.key>>8)
	w.pd.users--
}

// A umr is a UMR WQE after its control segment: flags and a mask, then a key's context
// from which the mask picks, then the target, padded to a block.
type umr []byte

const (
	umrContext = 48
	umrTarget  = umrContext + 64
)

// The flags of a UMR.
const (
	umrCheckQPN  = 1 << 3
	umrOffset    = 1 << 4
	umrCheckFree = 1 << 5
	umrInline    = 1 << 7
)

// The bits of a UMR's mask.
const (
	setLength     = 1 << 0
	setStart      = 1 << 6
	setTag        = 1 << 13
	setQPN        = 1 << 14
	setLocalWrite = 1 << 18
	setRead       = 1 << 19
	setWrite      = 1 << 20
	setAtomic     = 1 << 21
	setFree       = 1 << 29
)

func (u umr) mask() uint64    { return be.Uint64(u[8:]) }
func (u umr) targetSize() int { return int(be.Uint16(u[4:])) * segmentSize }

// check takes only what a window needs: at most one target, inline and at offset 0.
func (u umr) check() syndrome {
	const known = setLength | setStart | setTag | setQPN | setLocalWrite | setRead | setWrite | setAtomic | setFree
	switch {
	case len(u) != umrTarget && len(u) != umrTarget+blockSize, u[0]&^(umrCheckQPN|umrCheckFree|umrOffset) != umrInline,
		be.Uint16(u[6:]) != 0, u.mask()&^known != 0, !zero(u[16:umrContext]), u.targetSize() != len(u)-umrTarget:
		return localOperation
	case u.targetSize() > 0 && !zero(u[umrTarget+segmentSize:]):
		return localOperation
	}
	return success
}

// changeWindow runs a UMR, and reports whether it could. It finds the window by the
// index in the key, and does not look at the target.
func (q *qp) changeWindow(r *request) bool {
	u, w := umr(r.wqe[segmentSize:r.control().size()]), q.host.windows[r.imm>>8]
	if w == nil || w.pd != q.pd || u[0]&umrCheckFree != 0 && !w.free || u[0]&umrCheckQPN != 0 && w.qpn != q.number {
		return false
	}
	mask, context := uint32(u.mask()), u[umrContext:]
	set(mask&setFree, &w.free, context[0]&0x40 != 0)
	set(mask&setQPN, &w.qpn, be.Uint32(context[4:])>>8)
	set(mask&setTag, &w.key, w.key&^0xff|uint32(context[7]))
	set(mask&setStart, &w.start, be.Uint64(context[16:]))
	set(mask&setLength, &w.length, be.Uint64(context[24:]))
	for _, a := range [...]struct{ selected, flag, access uint32 }{{setRead, 0x10, allowRead}, {setWrite, 0x20, allowWrite}, {setAtomic, 0x40, allowAtomic}} {
		access := w.access &^ a.access
		if uint32(context[2])&a.flag != 0 {
			access |= a.access
		}
		set(mask&a.selected, &w.access, access)
	}
	if u.targetSize() > 0 {
		w.target = pointer(u[umrTarget:])
	}
	return true
}

// window returns the bound window that the QP's peer may use by a key, or nil.
func (q *qp) window(key uint32) *window {
	w := q.host.windows[key>>8]
	if w == nil || w.key != key || w.free || w.pd != q.pd || w.qpn != anyQP && w.qpn != q.number {
		return nil
	}
	return w
}

// invalidate revokes a key for the QP's peer, and reports whether it may.
func (q *qp) invalidate(key uint32) bool {
	w := q.window(key)
	if w == nil || !w.peerMayRevoke {
		return false
	}
	w.free, w.qpn = true, anyQP
	return true
}

// reach is translate for the QP's peer, whose key may be a window's.
func (q *qp) reach(key uint32, addr, length uint64, access uint32) []byte {
	w := q.window(key)
	if w == nil {
		return q.pd.translate(key, addr, length, access)
	}
	offset, size := addr-w.start, min(w.length, w.target.length)
	if w.access&access != access || addr < w.start || offset > size || length > size-offset {
		return nil
	}
	var local uint32
	if access != allowRead {
		local = allowLocalWrite
	}
	return q.pd.translate(w.target.key, w.target.addr+offset, length, local)
}
