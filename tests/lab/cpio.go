//go:build linux

package lab

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// archive builds an initrd in the "newc" cpio format. The kernel unpacks
// archives that follow one another, so finished ones can be joined.
type archive struct{ buf bytes.Buffer }

func (a *archive) dir(name string)               { a.entry(name, unix.S_IFDIR|0o755, nil) }
func (a *archive) file(name string, data []byte) { a.entry(name, unix.S_IFREG|0o755, data) }

func (a *archive) finish() []byte {
	a.entry("TRAILER!!!", 0, nil)
	return a.buf.Bytes()
}

func (a *archive) entry(name string, mode int, data []byte) {
	a.buf.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, four device numbers, name size, checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(&a.buf, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.buf.Write(part)
		a.buf.Write(make([]byte, -a.buf.Len()&3))
	}
}
