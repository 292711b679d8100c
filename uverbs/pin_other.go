//go:build !linux

package uverbs

import "errors"

func pin(int) (unpin func(), err error) { return nil, errors.ErrUnsupported }
