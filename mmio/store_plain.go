//go:build amd64 && !race

package mmio

// PlainStores reports whether [StoreRelease] is an ordinary store, which a
// later load may pass.
const PlainStores = true

// StoreRelease stores v so that another CPU that sees it also sees every
// earlier load and store as done. On amd64 every store does that, and the
// compiler keeps stores in order; sync/atomic would add a full fence.
func StoreRelease(p *uint32, v uint32) { *p = v }
