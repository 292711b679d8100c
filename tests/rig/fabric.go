package rig

import (
	"strings"
	"sync"
	"testing"

	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

var (
	fabricsMu sync.Mutex
	fabrics   = map[string]*verbstest.Fabric{} // by the name of the test that made each
)

// fabric returns the simulated fabric of t or of its nearest parent, and makes one
// if there is none.
func fabric(t testing.TB, infiniBand bool) *verbstest.Fabric {
	fabricsMu.Lock()
	defer fabricsMu.Unlock()
	own := t.Name()
	for name := own; name != ""; name = name[:max(strings.LastIndex(name, "/"), 0)] {
		if f := fabrics[name]; f != nil {
			return f
		}
	}
	f := verbstest.NewFabric(verbstest.Options{InfiniBand: infiniBand})
	fabrics[own] = f
	t.Cleanup(func() {
		fabricsMu.Lock()
		defer fabricsMu.Unlock()
		delete(fabrics, own)
		f.Close()
	})
	return f
}
