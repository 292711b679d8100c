package mlx5

import (
	"sync/atomic"

	"github.com/pureverbs/pureverbs/internal/gate"
	"github.com/pureverbs/pureverbs/internal/region"
	"github.com/pureverbs/pureverbs/provider"
)

// scatterCQE copies the payload in e to where the data segments from first to end
// point. Here the CPU does the card's job, so it makes the card's checks.
func (d *device) scatterCQE(e *cqe, length, pd uint32, r ring, first, end uint32) provider.Status {
	if length > uint32(len(e.data)) {
		return provider.LocalLength
	}
	for data := e.data[:length]; len(data) > 0; first++ {
		address, room, key := r.at(first).data()
		if first == end || room == 0 {
			return provider.LocalLength
		}
		mr := d.regions.get(key)
		if mr == nil || !mr.Writable(pd) {
			return provider.LocalProtection
		}
		offset, n := address-mr.IOVA, min(len(data), int(room))
		if size := uint64(len(mr.Memory)); offset > size || uint64(n) > size-offset {
			return provider.LocalProtection
		}
		data = data[copy(mr.Memory[offset:], data[:n]):]
	}
	return provider.Success
}

// A regionTable finds an MR by its key, with no lock. The upper 24 bits of a key
// are unique on the card while the MR is open.
type regionTable [1 << 12]atomic.Pointer[regionPage]

type regionPage [1 << 12]atomic.Pointer[region.Region]

func (t *regionTable) get(key uint32) *region.Region {
	if page := t[key>>20].Load(); page != nil {
		if r := page[key>>8&0xfff].Load(); r != nil && r.LKey == key {
			return r
		}
	}
	return nil
}

func (t *regionTable) entry(key uint32) *atomic.Pointer[region.Region] {
	page := &t[key>>20]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new(regionPage))
	}
	return &page.Load()[key>>8&0xfff]
}

func (d *device) AddRegion(r *region.Region) { d.regions.entry(r.LKey).Store(r) }

func (d *device) RemoveRegion(r *region.Region) {
	d.regions.entry(r.LKey).CompareAndSwap(r, nil) // a new MR may have its place already
	d.mu.Lock()
	gates := make([]*gate.Gate, 0, len(d.cqs))
	for c := range d.cqs {
		gates = append(gates, &c.gate)
	}
	d.mu.Unlock()
	gate.Sync(gates)
}
