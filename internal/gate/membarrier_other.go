//go:build !linux

package gate

import "errors"

var haveMembarrier = func() bool { return false }

func membarrier() error { return errors.ErrUnsupported }
