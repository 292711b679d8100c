//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/tests/lab/internal/wire"
)

// drainLimit bounds the wait for output that an escaped child holds open.
const drainLimit = 5 * time.Second

type process struct {
	cmd      *exec.Cmd
	terminal bool
	input    *os.File
	outputs  []*os.File
	copying  sync.WaitGroup
}

func startProcess(c wire.Command, stdout, stderr io.Writer) (*process, error) {
	p := &process{cmd: exec.Command(c.Args[0], c.Args[1:]...), terminal: c.Rows != 0}
	p.cmd.Dir = c.Dir
	p.cmd.Env = append(p.cmd.Environ(), c.Env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: p.terminal}

	var ours, theirs [3]*os.File
	defer func() { closeAll(theirs[:]) }()
	var err error
	if p.terminal {
		ours[0], theirs[0], err = openTerminal(c.Rows, c.Cols)
		theirs[1], theirs[2] = theirs[0], theirs[0]
		p.outputs = ours[:1]
	} else {
		theirs[0], ours[0], err = os.Pipe()
		for i := 1; i < 3 && err == nil; i++ {
			ours[i], theirs[i], err = os.Pipe()
		}
		p.outputs = ours[1:]
	}
	if err == nil {
		p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = theirs[0], theirs[1], theirs[2]
		err = p.cmd.Start()
	}
	if err != nil {
		closeAll(ours[:])
		return nil, err
	}
	p.input = ours[0]
	for i, from := range p.outputs {
		to := []io.Writer{stdout, stderr}[i]
		// A terminal ends with EIO, so an error here is only the end of output.
		p.copying.Go(func() { _, _ = io.Copy(to, from) })
	}
	return p, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// feed gives data to the process. No data means the end of its input.
func (p *process) feed(data []byte) error {
	if len(data) == 0 {
		if !p.terminal {
			return p.input.Close()
		}
		data = []byte{4} // ^D
	}
	_, err := p.input.Write(data)
	return err
}

func (p *process) kill() {
	_ = unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL) // the group may be empty
}

// wait returns the exit status as a shell reports it, after all output is sent.
func (p *process) wait() int {
	_ = p.cmd.Wait() // the status says it all
	p.kill()
	limit := time.AfterFunc(drainLimit, func() { closeAll(p.outputs) })
	p.copying.Wait()
	limit.Stop()
	closeAll(p.outputs)
	p.input.Close()

	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func openTerminal(rows, cols uint16) (ours, theirs *os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	ours = os.NewFile(uintptr(fd), "/dev/ptmx")
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		err = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	}
	if err == nil {
		theirs, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", n), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	return ours, theirs, err
}
