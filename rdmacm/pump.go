package rdmacm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/uverbs"
)

// A pump is a Channel with a goroutine that gives each event to its ID's handler.
// A Listener shares one with its Conns, and the last of them closes it. Handlers
// must not block.
type pump struct {
	*Channel
	users atomic.Int32
	done  chan struct{}
}

// startPump returns a pump with one user.
func startPump(host *uverbs.Host) (*pump, error) {
	ch, err := NewChannel(host)
	if err != nil {
		return nil, err
	}
	p := &pump{Channel: ch, done: make(chan struct{})}
	p.users.Store(1)
	go p.run()
	return p, nil
}

func (p *pump) run() {
	defer close(p.done)
	for {
		e, err := p.Event(context.Background())
		if err == nil {
			cmp.Or(e.Listener, e.ID).deliver(e)
			continue
		}
		if !errors.Is(err, uverbs.ErrClosed) { // so that an accept loop knows that it lasts
			err = cause.Newf(errors.Join(uverbs.ErrRemoved, err), "the connection manager is gone: %v", err)
		}
		p.mu.Lock()
		ids := slices.Collect(maps.Values(p.ids))
		p.mu.Unlock()
		for _, id := range ids { // no event will come
			id.deliver(Event{Type: EventConnectError, ID: id, Err: err})
		}
		return
	}
}

func (id *ID) deliver(e Event) {
	id.mu.Lock()
	handler := id.handler
	id.mu.Unlock()
	if handler != nil {
		handler(e)
	}
}

func (p *pump) release() error {
	if p.users.Add(-1) > 0 {
		return nil
	}
	err := p.Close()
	<-p.done
	return err
}
