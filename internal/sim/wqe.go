package sim

import "github.com/pureverbs/pureverbs/internal/ib"

const (
	blockSize   = 64 // a send WQE takes whole blocks
	segmentSize = 16
	endOfList   = 0x100 // the key that ends a short receive WQE
)

// The opcodes of a send WQE.
const (
	opNop            = 0x00
	opSendInvalidate = 0x01
	opWrite          = 0x08
	opWriteImm       = 0x09
	opSend           = 0x0a
	opSendImm        = 0x0b
	opRead           = 0x10
	opCompareSwap    = 0x11
	opFetchAdd       = 0x12
	opUMR            = 0x25 // changes a memory window
)

// An operation is what an opcode does.
type operation struct {
	types   uint8  // of the QPs that have it, as a set
	access  uint32 // to the peer's memory; if not 0, the WQE has a remote address
	fetches bool   // data comes back
	imm     bool   // or a key in its place
	arrival uint8  // the opcode of the peer's CQE; 0 if it takes no receive
}

// Sets of QP types.
const (
	reliable  = 1 << ib.RC
	connected = reliable | 1<<ib.UC
	anyType   = connected | 1<<ib.UD
)

var operations = [256]operation{
	opUMR:            {types: connected, imm: true},
	opSendInvalidate: {types: reliable, imm: true, arrival: cqeSendInvalidate},
	opNop:            {types: anyType},
	opWrite:          {types: connected, access: allowWrite},
	opWriteImm:       {types: connected, access: allowWrite, imm: true, arrival: cqeWriteImm},
	opSend:           {types: anyType, arrival: cqeSend},
	opSendImm:        {types: anyType, imm: true, arrival: cqeSendImm},
	opRead:           {types: reliable, access: allowRead, fetches: true},
	opCompareSwap:    {types: reliable, access: allowAtomic, fetches: true},
	opFetchAdd:       {types: reliable, access: allowAtomic, fetches: true},
}

// A control is the first segment of a send WQE. A doorbell is its first 8 bytes.
type control []byte

func (c control) modifier() uint8 { return c[0] }
func (c control) index() uint16   { return be.Uint16(c[1:]) }
func (c control) opcode() uint8   { return c[3] }
func (c control) qpn() uint32     { return be.Uint32(c[4:]) >> 8 }
func (c control) size() int       { return int(c[7]&0x3f) * segmentSize }
func (c control) blocks() uint16  { return uint16(max(1, (c.size()+blockSize-1)/blockSize)) }
func (c control) signaled() bool  { return c[11]&0x08 != 0 }
func (c control) solicited() bool { return c[11]&0x02 != 0 }
func (c control) fenced() bool    { return c[11]&0xe0 != 0 }
func (c control) imm() uint32     { return be.Uint32(c[12:]) }

// A piece is a data segment: a pointer, or inline bytes.
type piece struct {
	inline       []byte
	key          uint32
	addr, length uint64
}

func pointer(segment []byte) piece {
	p := piece{length: uint64(be.Uint32(segment) &^ (1 << 31)), key: be.Uint32(segment[4:]), addr: be.Uint64(segment[8:])}
	if p.length == 0 {
		p.length = 1 << 31
	}
	return p
}

// A list is the data segments of a WQE.
type list struct {
	pieces []piece
	length uint64
}

func (l *list) clear() { l.pieces, l.length = l.pieces[:0], 0 }

func (l *list) add(p piece) { l.pieces, l.length = append(l.pieces, p), l.length+p.length }

// transfer fills b from the list's bytes at offset or, to scatter, the reverse.
// It reports whether the keys allowed that.
func (l *list) transfer(p *pd, offset uint64, b []byte, scatter bool) bool {
	var access uint32
	if scatter {
		access = allowLocalWrite
	}
	for i := 0; len(b) > 0; i++ {
		piece := &l.pieces[i]
		if offset >= piece.length {
			offset -= piece.length
			continue
		}
		n := min(piece.length-offset, uint64(len(b)))
		var memory []byte
		if piece.inline != nil {
			memory = piece.inline[offset:][:n]
		} else if memory = p.translate(piece.key, piece.addr+offset, n, access); memory == nil {
			return false
		}
		if scatter {
			publish(memory, b[:n])
		} else {
			move(b, memory)
		}
		b, offset = b[n:], 0
	}
	return true
}

// A request is a send WQE, read and taken apart.
type request struct {
	wqe [maxSendWQE]byte
	header
	list
	address address // of a datagram
}

func (r *request) control() control { return r.wqe[:] }

// fetch reads the WQE at the head of a QP's send queue.
func (r *request) fetch(q *qp) syndrome {
	s, c := &q.sq, r.control()
	s.read(r.wqe[:segmentSize], s.head)
	op := &operations[c.opcode()]
	least := segmentSize
	if op.access != 0 {
		least += segmentSize
	}
	if op.access == allowAtomic {
		least += segmentSize
	}
	datagram := q.kind == ib.UD && c.opcode() != opNop
	if datagram {
		least += addressSize
	}
	if op.types&(1<<q.kind) == 0 || s.fenceDue && !c.fenced() ||
		c.modifier() != 0 || c.index() != s.head || c.qpn() != q.number || c.size() < least || c.blocks() > s.end-s.head {
		return localOperation
	}
	s.read(r.wqe[:c.size()], s.head)

	r.header = header{opcode: c.opcode(), solicited: c.solicited()}
	if op.imm {
		r.imm = c.imm()
	}
	if op.access != 0 {
		r.addr, r.key = be.Uint64(r.wqe[16:]), be.Uint32(r.wqe[24:])
	}
	if op.access == allowAtomic {
		r.operand, r.compare = be.Uint64(r.wqe[32:]), be.Uint64(r.wqe[40:])
	}
	switch {
	case r.opcode == opUMR:
		return umr(r.wqe[segmentSize:c.size()]).check()
	case datagram && !r.address.parse(r.wqe[segmentSize:], q), !r.parseData(r.wqe[least:c.size()], !op.fetches):
		return localOperation
	case r.length > maxMessage, datagram && r.length > maxMTU, op.access == allowAtomic && r.length != 8:
		return localLength
	}
	r.total = r.length
	return success
}

func (r *request) parseData(b []byte, mayInline bool) bool {
	const inline, prefix = 1 << 31, 4
	for r.clear(); len(b) > 0; {
		count := be.Uint32(b)
		if count&inline == 0 {
			r.add(pointer(b))
			b = b[segmentSize:]
			continue
		}
		n := int(count &^ inline)
		if !mayInline || n > len(b)-prefix {
			return false
		}
		r.add(piece{inline: b[prefix:][:n], length: uint64(n)})
		b = b[(prefix+n+segmentSize-1)&^(segmentSize-1):]
	}
	return true
}
