//go:build !amd64 || race

package mmio

import "sync/atomic"

// PlainStores reports whether [StoreRelease] is an ordinary store, which a
// later load may pass.
const PlainStores = false

// StoreRelease stores v so that another CPU that sees it also sees every
// earlier load and store as done.
func StoreRelease(p *uint32, v uint32) { atomic.StoreUint32(p, v) }
