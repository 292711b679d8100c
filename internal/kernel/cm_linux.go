package kernel

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/mmio"
)

const (
	cmNode           = nodeDir + "/rdma_cm"
	cmConnectRequest = 4 // RDMA_CM_EVENT_CONNECT_REQUEST
)

// A cmFile is an rdma_cm node that outlasts changes of credentials.
//
// The kernel takes a write only from a thread that has the very credentials that
// opened the file. After syscall.Setuid no thread has them, and no two threads
// share theirs. So at the first EACCES, a cmFile opens the node anew on the pinned
// thread, moves its IDs there, and from then on writes from that thread alone.
type cmFile struct {
	// life is locked to replace or close the descriptors, and read-locked to write.
	life     sync.RWMutex
	file     *os.File // nil once closed
	fd       int
	pinned   bool
	deadline time.Time
	// old has the earlier descriptors. A connection request that was queued on one
	// moves with its listener, but its new ID stays behind until it is read.
	old   []*os.File
	oldFD []int

	mu  sync.Mutex
	ids map[uint32]int // counted, because the kernel may reuse a number before we forget it
}

func (local) OpenCM() (CMFile, error) {
	f := &cmFile{ids: map[uint32]int{}}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *cmFile) open() error {
	fd, err := unix.Open(cmNode, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: cmNode, Err: err}
	}
	f.file, f.fd = os.NewFile(uintptr(fd), cmNode), fd
	return f.file.SetReadDeadline(f.deadline)
}

// pinnedThread runs functions on one thread, for the rest of the process's life.
var pinnedThread = sync.OnceValue(func() chan<- func() {
	calls := make(chan func())
	go func() {
		runtime.LockOSThread()
		for call := range calls {
			call()
		}
	}()
	return calls
})

func onPinnedThread(call func() error) error {
	result := make(chan error, 1)
	pinnedThread() <- func() { result <- call() }
	return <-result
}

func (f *cmFile) Write(command uint32, request, response []byte) error {
	for {
		file, pinned, err := f.try(command, request, response)
		if !errors.Is(err, unix.EACCES) {
			return err
		}
		again, moveErr := f.move(file, pinned)
		if moveErr != nil || !again {
			return errors.Join(err, moveErr)
		}
	}
}

// try runs a command once, and says on which file, and whether from the pinned thread.
func (f *cmFile) try(command uint32, request, response []byte) (*os.File, bool, error) {
	f.life.RLock()
	defer f.life.RUnlock()
	run := func() error {
		err := writeCM(f.fd, command, request, response)
		if err == nil {
			f.track(command, request, response)
		}
		return err
	}
	switch {
	case f.file == nil:
		return nil, false, os.ErrClosed
	case f.pinned:
		return f.file, true, onPinnedThread(run)
	}
	return f.file, false, run()
}

func writeCM(fd int, command uint32, request, response []byte) error {
	answer := onHeap(len(response)) // which does not move
	wire := cmWire(command, request, len(answer), mmio.Address(answer))
	write := func() error {
		for {
			_, err := unix.Write(fd, wire)
			if !errors.Is(err, unix.EINTR) {
				copy(response, answer)
				return err
			}
		}
	}
	if command == abi.RDMA_USER_CM_CMD_CONNECT {
		// On siw this waits for TCP's handshake, and a signal makes it close the socket and begin again.
		// A socket that closes before it is accepted can take the peer's listener with it. Go signals
		// its own threads to preempt them, so that would happen in any busy program.
		return withoutSignals(write)
	}
	return write()
}

//go:noinline
func onHeap(size int) []byte { return make([]byte, size) }

// track keeps f.ids up to date after a command that has succeeded.
func (f *cmFile) track(command uint32, request, response []byte) {
	id, step := uint32(0), 1
	switch command {
	case abi.RDMA_USER_CM_CMD_CREATE_ID:
		id = binary.NativeEndian.Uint32(response)
	case abi.RDMA_USER_CM_CMD_DESTROY_ID:
		id, step = binary.NativeEndian.Uint32(request[unsafe.Offsetof(abi.CMDestroyID{}.ID):]), -1
	case abi.RDMA_USER_CM_CMD_GET_EVENT:
		var event abi.CMEventResp
		copy(abi.Bytes(&event), response)
		if event.Event != cmConnectRequest {
			return
		}
		id = event.ID
		f.adopt(id)
	default:
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ids[id] += step
	if f.ids[id] == 0 {
		delete(f.ids, id)
	}
}

// adopt moves an ID here from whichever old descriptor has it.
func (f *cmFile) adopt(id uint32) {
	for _, from := range f.oldFD {
		request := abi.CMMigrateID{ID: id, FD: uint32(from)}
		err := writeCM(f.fd, abi.RDMA_USER_CM_CMD_MIGRATE_ID, abi.Bytes(&request), abi.Bytes(new(abi.CMMigrateResp)))
		if err == nil {
			return
		}
	}
}

// move replaces a file that has answered EACCES. It reports false if another try
// is of no use, because the command itself was refused, as for a low port.
func (f *cmFile) move(refused *os.File, wasPinned bool) (again bool, err error) {
	f.life.Lock()
	defer f.life.Unlock()
	if f.file != refused {
		return true, nil
	}
	err = onPinnedThread(func() error {
		// A write that is too short gets EINVAL once it is past the credentials.
		if _, err := unix.Write(f.fd, []byte{0}); !errors.Is(err, unix.EACCES) {
			again, f.pinned = !wasPinned, true
			return nil
		}
		fd := f.fd
		if err := f.open(); err != nil {
			return err
		}
		f.old, f.oldFD, f.pinned, again = append(f.old, refused), append(f.oldFD, fd), true, true
		for id := range f.ids {
			f.adopt(id)
		}
		return refused.SetReadDeadline(time.Unix(1, 0)) // its reader looks again
	})
	return again, err
}

func (f *cmFile) Event(event *abi.CMEventResp) error {
	for {
		file := f.current()
		if file == nil {
			return os.ErrClosed
		}
		raw, err := file.SyscallConn()
		if err != nil {
			return err
		}
		var result error
		err = raw.Read(func(uintptr) bool {
			result = f.Write(abi.RDMA_USER_CM_CMD_GET_EVENT, abi.Bytes(new(abi.CMGetEvent)), abi.Bytes(event))
			return !errors.Is(result, unix.EAGAIN)
		})
		if err == nil {
			return result
		}
		if f.current() == file {
			return err
		}
	}
}

func (f *cmFile) current() *os.File {
	f.life.RLock()
	defer f.life.RUnlock()
	return f.file
}

func (f *cmFile) SetDeadline(t time.Time) {
	f.life.Lock()
	defer f.life.Unlock()
	f.deadline = t
	if f.file != nil {
		_ = f.file.SetReadDeadline(t) // fails only for a file that is closed
	}
}

func (f *cmFile) Close() (err error) {
	f.life.Lock()
	files := f.old
	if f.file != nil {
		files = append(files, f.file)
	}
	f.file, f.old, f.oldFD = nil, nil, nil
	f.life.Unlock() // closing waits for Event, which may want the lock
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}
