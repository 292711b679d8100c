package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"

	"github.com/pureverbs/pureverbs/rdmacm"
)

// Each side's private data starts with protocol, whose last byte is its version. The
// server's goes on with the table's address (8 bytes) and key (4). The table is an array
// of records, and a put is one record. Numbers are big-endian.
const (
	protocol = "kvs\x01"

	slots      = 256
	recordSize = 256
	headerSize = 10                       // the version (8 bytes), and the two lengths (1 each)
	sumAt      = recordSize - sha256.Size // the checksum is last, and covers all the rest
	maxData    = sumAt - headerSize       // the key and the value, together
)

// The answers to a put, which travel as immediate data.
const (
	stored uint32 = iota
	tableFull
	malformed
)

// A record with no key is a free slot. Its version counts the puts of its key.
type record struct {
	version    uint64
	key, value string
}

// encode needs the key and value to fit in maxData.
func (r record) encode() []byte {
	b := make([]byte, recordSize)
	binary.BigEndian.PutUint64(b, r.version)
	b[8], b[9] = byte(len(r.key)), byte(len(r.value))
	copy(b[headerSize:], r.key+r.value)
	sum := sha256.Sum256(b[:sumAt])
	copy(b[sumAt:], sum[:])
	return b
}

// decode refuses a record that is torn, or whose lengths are wrong. A device may read bytes
// in any order, so a version at each end of the record would not do in place of a checksum.
func decode(b []byte) (r record, ok bool) {
	if len(b) != recordSize || sha256.Sum256(b[:sumAt]) != [sha256.Size]byte(b[sumAt:]) {
		return record{}, false
	}
	keyLen, valueLen, data := int(b[8]), int(b[9]), b[headerSize:sumAt]
	if keyLen+valueLen > len(data) {
		return record{}, false
	}
	return record{binary.BigEndian.Uint64(b), string(data[:keyLen]), string(data[keyLen:][:valueLen])}, true
}

// offset gives the nth place to look for key. Keys never move or leave, so a free slot ends a search.
func offset(key string, n int) int {
	return (int(crc32.ChecksumIEEE([]byte(key))%slots) + n) % slots * recordSize
}

// finish starts the one Signaled request that is on the send queue, and waits for it.
func finish(ctx context.Context, conn *rdmacm.Conn) error {
	if err := conn.QP().SQ().Submit(); err != nil {
		return err
	}
	_, err := conn.SendCQ().Next(ctx)
	return err
}
