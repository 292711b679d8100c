package sim

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/mmio"
)

// readOnly reports whether mapped memory refuses writes, without writing to it.
// A kernel before 5.14 refuses both kinds of advice, and so cannot tell.
func readOnly(addr, length uint64) bool {
	skew := addr % uint64(os.Getpagesize())
	pages := mmio.At(addr-skew, int(length+skew))
	return errors.Is(unix.Madvise(pages, unix.MADV_POPULATE_WRITE), unix.EINVAL) && unix.Madvise(pages, unix.MADV_POPULATE_READ) == nil
}
