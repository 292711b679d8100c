package uverbs

import "github.com/pureverbs/pureverbs/abi"

// eventCQError is IB_EVENT_CQ_ERR, which a device raises when a CQ overruns.
const eventCQError = 0

// readEvents takes the context's asynchronous events until it is closed.
//
// Its goroutine also keeps the context, and so every MR's memory, from the
// garbage collector for as long as the device can write to it.
func (c *Context) readEvents() {
	defer close(c.eventsDone)
	event := new(abi.AsyncEventDesc)
	for {
		if _, err := c.events.Read(abi.Bytes(event)); err != nil {
			return
		}
		if event.EventType != eventCQError {
			continue
		}
		c.mu.Lock()
		o := c.objects[event.Element]
		var cq *CQ
		if o != nil {
			cq, _ = o.owner.(*CQ)
		}
		c.mu.Unlock()
		if cq != nil {
			cq.shut(ErrOverrun)
		}
	}
}
