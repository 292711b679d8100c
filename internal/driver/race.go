//go:build race

package driver

import "sync/atomic"

// The race detector sees neither devices nor atomics on mapped memory. It
// learns that a post happens before its completions, on both QPs, from this
// word on the heap. Package syscall does the same for write and read.
var wire atomic.Uint32

// Posting is called before a request becomes visible to the device. It is also called once
// a QP has been created or reset, since the requests that it completes may be an SRQ's.
func Posting() { wire.Add(1) }

// Polled is called after a completion is seen, and before it is acted on.
func Polled() { wire.Add(1) }
