//go:build !linux

package main

import (
	"errors"
	"os"
)

// Only the simulated device runs here, and files go through a buffer.

func canWritePages(*os.File) bool { return false }

func withMapping(*os.File, int64, int, bool, func([]byte) error) error { return errors.ErrUnsupported }
