package sim

const cqeSize = 64

// The opcodes of a CQE.
const (
	cqeRequest        = 0
	cqeWriteImm       = 1
	cqeSend           = 2
	cqeSendImm        = 3
	cqeSendInvalidate = 4
	cqeRequestError   = 13
	cqeReceiveError   = 14
)

// A syndrome is the cause in an error CQE.
type syndrome uint8

const (
	success          syndrome = 0x00
	localLength      syndrome = 0x01
	localOperation   syndrome = 0x02
	localProtection  syndrome = 0x04
	flushed          syndrome = 0x05
	windowBind       syndrome = 0x06
	badResponse      syndrome = 0x10
	localAccess      syndrome = 0x11
	remoteInvalid    syndrome = 0x12
	remoteAccess     syndrome = 0x13
	remoteOperation  syndrome = 0x14
	retryExceeded    syndrome = 0x15
	rnrRetryExceeded syndrome = 0x16
	remoteAborted    syndrome = 0x22
)

// vendor returns the vendor's syndrome. Firmware's are not published, so these
// are the model's own.
func (s syndrome) vendor() uint8 { return 0x80 | uint8(s) }

// A completion is the content of a CQE.
type completion struct {
	opcode, wqeOpcode uint8
	syndrome          syndrome
	solicited         bool
	counter           uint16 // of the WQE
	qpn, userIndex    uint32
	length, imm       uint32
	sourceLID         uint16
	sourceQPN         uint32
	sl                uint8
	hasHeader         bool // of a datagram
	ticks             uint64
	data              []byte // scattered to the CQE
}

// encode fills two zeroed halves, all but the owner bit. The first half is used
// only by a CQE of 128 bytes.
func (c *completion) encode(both *[2 * cqeSize]byte) {
	const scatter32, scatter64 = 0x04, 0x08
	e := both[cqeSize:]
	be.PutUint32(e[32:], c.userIndex)
	be.PutUint32(e[56:], uint32(c.wqeOpcode)<<24|c.qpn)
	be.PutUint16(e[60:], c.counter)
	e[63] = c.opcode << 4
	if c.syndrome != success {
		e[54], e[55] = c.syndrome.vendor(), uint8(c.syndrome)
		return
	}
	be.PutUint16(e[22:], c.sourceLID)
	be.PutUint32(e[24:], c.sourceQPN)
	if e[24] = c.sl; c.hasHeader {
		e[24] |= 0x10
	}
	be.PutUint32(e[36:], c.imm)
	be.PutUint32(e[44:], c.length)
	be.PutUint64(e[48:], c.ticks)
	if len(c.data) > cqeSize/2 {
		copy(both[:], c.data)
		e[63] |= scatter64
	} else if len(c.data) > 0 {
		copy(e, c.data)
		e[63] |= scatter32
	}
}

// The words of a CQ's record.
const (
	consumerWord = 0
	armWord      = 1
)

// What a CQ is armed for.
const (
	disarmed = iota
	armedSolicited
	armedAny
)

// A cq is a completion queue.
type cq struct {
	users
	host           *Host
	number, uar    uint32
	element        uint64 // the user's name for it, in events
	channel, async *eventFile
	ring           []byte
	record         record
	entries        uint32
	stride         int
	realTime       bool // it wants timestamps in a format that this card lacks

	produced  uint64 // CQEs written
	solicited uint64 // what produced was after the last solicited one
	overrun   bool
	armed     int
	sequence  uint32 // events raised
}

// after returns the number of CQEs beyond a consumer index.
func (c *cq) after(index uint32) uint32 { return (uint32(c.produced) - index) & mask24 }

// push writes a CQE, and reports whether there was room. An overrun is for good.
func (c *cq) push(done *completion) bool {
	if !c.overrun && c.after(c.record.load(consumerWord)) >= c.entries {
		c.overrun = true
		c.async.raise(c.element, eventCQError)
	}
	if c.overrun {
		return false
	}
	var both [2 * cqeSize]byte
	done.ticks = c.host.stamp()
	done.encode(&both)
	lap, slot := c.produced/uint64(c.entries), int(c.produced%uint64(c.entries))
	both[len(both)-1] |= byte(lap & 1)
	publish(c.ring[slot*c.stride:], both[len(both)-c.stride:])
	c.produced++

	solicited := done.solicited || done.syndrome != success
	if solicited {
		c.solicited = c.produced
	}
	if c.armed == armedAny || c.armed == armedSolicited && solicited {
		c.notify()
	}
	return true
}

// arm takes the arming doorbell. It counts only if the record has the same word,
// and its sequence number shows that software has seen every event. A CQE that
// is already beyond its consumer index raises the event at once.
func (c *cq) arm(word uint32) {
	const solicitedOnly = 1 << 24
	if word != c.record.load(armWord) || word>>28 != c.sequence&3 {
		return
	}
	if word&solicitedOnly == 0 {
		c.armed = armedAny
	} else {
		c.armed = max(c.armed, armedSolicited)
	}
	unread := uint64(c.after(word))
	if unread > 0 && (c.armed == armedAny || c.produced-c.solicited < unread) {
		c.notify()
	}
}

func (c *cq) notify() {
	c.armed = disarmed
	c.sequence++
	c.channel.raise(c.element, 0)
}
