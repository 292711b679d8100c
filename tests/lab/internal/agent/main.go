//go:build linux

// Agent is the init process of a lab guest. It sets the guest up, then runs the
// commands that the host sends over a virtio serial port.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("lab agent: ")
	switch {
	case os.Getpid() == 1:
		log.Print(supervise())
		// Let the console show the reason before the machine stops.
		_ = unix.IoctlSetInt(2, unix.TCSBRK, 1)
		log.Fatal(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
	case len(os.Args) == 2 && os.Args[1] == "serve":
		log.Fatal(serve())
	default:
		log.Fatal("this program runs only as the init process of a lab guest")
	}
}

// supervise boots the guest and reaps orphans until the server ends. The server
// is a separate process so that the reaping cannot take its children's statuses.
func supervise() error {
	if err := boot(); err != nil {
		return err
	}
	server, err := os.StartProcess("/proc/self/exe", []string{"agent", "serve"},
		&os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if pid == server.Pid {
			return fmt.Errorf("the server ended with wait status %#x", status)
		}
	}
}
