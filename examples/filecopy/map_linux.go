package main

import (
	"errors"
	"os"
	"syscall"
)

// canWritePages reports whether a device may write to the pages of f. That is safe
// on tmpfs. A file system with a disk behind it must see each write.
func canWritePages(f *os.File) bool {
	const tmpfs = 0x01021994
	var fs syscall.Statfs_t
	return syscall.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type == tmpfs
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
