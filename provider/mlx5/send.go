package mlx5

import (
	"encoding/binary"
	"unsafe"

	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/provider"
)

// PostOne writes a send, write or read of one Buf. It handles the usual case with
// no call, and leaves the rest, and every refusal, to PostSend.
func (q *QP) PostOne(id uint64, buf provider.Buf, remote provider.Remote, v driver.Verb) error {
	sq, s := &q.send, region.Span(buf)
	v |= driver.Verb(sq.Always)
	if !sq.Gate.Enter() || !sq.Room() || sq.Jams(v.Flags()) || v.Flags() > driver.KnownFlags || s.Len() == 0 ||
		!s.Region().Writable(sq.PD) && (v.Op() == provider.OpRead || !s.Region().Readable(sq.PD)) {
		return q.postBuf(id, buf, remote, v)
	}
	control := q.sendRing.at(q.block * segmentsPerBlock)
	data, segments := control.next(), uint32(2)
	if v.Op() >= provider.OpWrite {
		data.setRemote(remote)
		data, segments = data.next(), 3
	}
	data.setData(s)
	control.setControl(q.place(), opcodes[v.Op()], segments, flagBits[v&7], v.Imm())
	q.posted(id, v, 1)
	sq.Gate.Leave()
	return nil
}

//go:noinline
func (q *QP) postBuf(id uint64, buf provider.Buf, remote provider.Remote, v driver.Verb) error {
	return q.PostSend(&provider.SendWR{ID: id, Op: v.Op(), Flags: v.Flags(), Imm: v.Imm(), Bufs: []provider.Buf{buf}, Remote: remote})
}

// The lengths of inline data that PostInline copies itself. Every QP has room for
// them.
const (
	minQuickInline = 8
	maxQuickInline = blockSize - inlineHeader
)

// PostInline writes a send or write of inline data, like PostOne.
func (q *QP) PostInline(id uint64, data []byte, remote provider.Remote, v driver.Verb) error {
	sq := &q.send
	v |= driver.Verb(sq.Always)
	if !sq.Gate.Enter() || !sq.Room() || sq.Jams(v.Flags()) || v.Flags() > driver.KnownFlags ||
		len(data) < minQuickInline || len(data) > maxQuickInline || ^(q.block*segmentsPerBlock)&q.sendRing.mask < segmentsPerBlock {
		return q.postBytes(id, data, remote, v) // also at the ring's last block, where the WQE may wrap
	}
	control := q.sendRing.at(q.block * segmentsPerBlock)
	first, segments := control.next(), 1+inlineSegments(len(data))
	if v.Op() >= provider.OpWrite {
		first.setRemote(remote)
		first, segments = first.next(), segments+1
	}
	// Whole, aligned words: the BlueFlame copy would stall on any other stores.
	first[0] = uint64(be32(uint32(len(data))|inlineBit)) | uint64(binary.LittleEndian.Uint32(data))<<32
	to, from, last := unsafe.Add(unsafe.Pointer(first), inlineHeader), unsafe.Pointer(&data[0]), len(data)-8
	i := inlineHeader
	for ; i < last; i += 8 {
		*(*uint64)(unsafe.Add(to, i)) = load64(from, i)
	}
	*(*uint64)(unsafe.Add(to, i)) = load64(from, last) >> (uint(i-last) * 8 & 63)

	control.setControl(q.place(), opcodes[v.Op()], segments, flagBits[v&7], v.Imm())
	q.posted(id, v, blocks(segments))
	sq.Gate.Leave()
	return nil
}

func load64(p unsafe.Pointer, offset int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(p, offset))[:])
}

//go:noinline
func (q *QP) postBytes(id uint64, data []byte, remote provider.Remote, v driver.Verb) error {
	return q.PostSend(&provider.SendWR{ID: id, Op: v.Op(), Flags: v.Flags(), Imm: v.Imm(), Inline: data, Remote: remote})
}

// PostSend writes any request to the send ring.
func (q *QP) PostSend(wr *provider.SendWR) error {
	sq := &q.send
	if !sq.Gate.Enter() {
		if err := sq.Gate.Wait(); err != nil {
			return err
		}
	}
	_, err := sq.CheckSend(wr)
	if err == nil {
		q.build(wr)
	}
	sq.Gate.Leave()
	return err
}

func (q *QP) build(wr *provider.SendWR) {
	r, start := q.sendRing, q.block*segmentsPerBlock
	end := start + 1
	if wr.Op >= provider.OpWrite {
		r.at(end).setRemote(wr.Remote)
		end++
	}
	var imm uint32
	switch wr.Op {
	case provider.OpSendImm, provider.OpWriteImm:
		imm = wr.Imm
	case provider.OpCompareSwap:
		*r.at(end) = segment{be64(wr.Swap), be64(wr.Compare)}
		end++
	case provider.OpFetchAdd:
		*r.at(end) = segment{be64(wr.Add), 0}
		end++
	}
	if len(wr.Inline) > 0 {
		end = r.putInline(end, wr.Inline)
	} else {
		end = r.putData(end, wr.Bufs)
	}
	v := driver.NewVerb(wr.Op, wr.Flags|q.send.Always)
	r.at(start).setControl(q.place(), opcodes[wr.Op], end-start, flagBits[v&7], imm)
	q.posted(wr.ID, v, blocks(end-start))
}

func blocks(segments uint32) uint32 { return (segments + segmentsPerBlock - 1) / segmentsPerBlock }

// place is for the next WQE's setControl.
func (q *QP) place() uint64 { return uint64(uint16(q.block))<<40 | uint64(q.qpn)<<8 }

// posted counts the WQE that has just been written.
func (q *QP) posted(id uint64, v driver.Verb, blocks uint32) {
	block := q.block
	*q.send.Slots.At(block) = driver.Slot{ID: id, Kind: driver.Kind(v & 0xff00), Next: q.send.Sent(provider.SendFlags(v))}
	q.last, q.block = block, block+blocks
}
