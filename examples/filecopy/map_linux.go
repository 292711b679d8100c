package main

import (
	"errors"
	"os"
	"syscall"
)

// canMap reports whether a device may be given the pages of f. It may write only
// to those of tmpfs: other file systems must see each write, and since Linux 6.5
// refuse to have their pages pinned for it.
func canMap(f *os.File, write bool) bool {
	const tmpfs = 0x01021994
	var fs syscall.Statfs_t
	if write {
		return syscall.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type == tmpfs
	}
	return withMapping(f, 0, 1, false, func([]byte) error { return nil }) == nil
}

// withMapping calls use while a part of f is mapped.
func withMapping(f *os.File, offset int64, length int, write bool, use func([]byte) error) error {
	protection := syscall.PROT_READ
	if write {
		protection |= syscall.PROT_WRITE
	}
	pages, err := syscall.Mmap(int(f.Fd()), offset, length, protection, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	return errors.Join(use(pages), syscall.Munmap(pages))
}
