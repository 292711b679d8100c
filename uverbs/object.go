package uverbs

import (
	"errors"
	"fmt"
	"sync"

	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/driver"
)

// An object is what every PD, MR, CQ, QP and the like has: a kernel handle, and a place in
// its context's tree of dependencies.
type object struct {
	ctx    *Context
	kind   string
	id     uint64 // never reused; the kernel quotes it in events
	handle uint32
	mu     sync.Mutex // keeps commands on the object apart, and from its Close

	// Guarded by ctx.mu.
	owner    owner // nil until the object is whole
	closed   bool
	parents  []*object
	children map[*object]struct{}
}

// An owner is the public type around an object.
type owner interface {
	fmt.Stringer
	// release destroys the kernel's object and frees what goes with it. If the
	// kernel refuses, it leaves everything as it was, unless forced.
	release(force bool) error
}

// create runs build to make the kernel's part of o. No parent can close
// meanwhile, or until o does.
func (c *Context) create(op string, o *object, self owner, parents []*object, build func() error) error {
	return c.do(op, func() error {
		if err := c.adopt(o, parents); err != nil {
			return err
		}
		if err := build(); err != nil {
			o.leave()
			return err
		}
		driver.Posting() // with an SRQ, o can have a completion though nothing was posted to it
		c.mu.Lock()
		defer c.mu.Unlock()
		o.owner = self
		return nil
	})
}

func (c *Context) adopt(o *object, parents []*object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range parents {
		if p.ctx != c {
			return cause.Newf(ErrInvalid, "the %s belongs to another context", p.kind)
		}
		if p.closed {
			return p.errClosed()
		}
	}
	c.lastID++
	o.ctx, o.id, o.parents = c, c.lastID, parents
	c.objects[o.id] = o
	for _, p := range parents {
		if p.children == nil {
			p.children = map[*object]struct{}{}
		}
		p.children[o] = struct{}{}
	}
	return nil
}

// leave takes o out of the tree.
func (o *object) leave() {
	o.ctx.mu.Lock()
	defer o.ctx.mu.Unlock()
	delete(o.ctx.objects, o.id)
	for _, p := range o.parents {
		delete(p.children, o)
	}
}

func (o *object) errClosed() error { return cause.Newf(ErrClosed, "the %s is closed", o.kind) }

// do runs one call of the control path on o.
func (o *object) do(op string, call func() error) error {
	return o.ctx.do(op, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.closed { // written only under both locks
			return o.errClosed()
		}
		return call()
	})
}

// close is every object's Close.
func (o *object) close() error {
	err := o.do("close "+o.kind, func() error {
		if err := o.markClosed(); err != nil {
			return err
		}
		return o.destroy(false)
	})
	if errors.Is(err, ErrClosed) || errors.Is(err, ErrRemoved) {
		return nil
	}
	return err
}

// markClosed stops o from gaining children, unless it has some.
func (o *object) markClosed() error {
	o.ctx.mu.Lock()
	defer o.ctx.mu.Unlock()
	var oldest *object
	for child := range o.children {
		if oldest == nil || child.id < oldest.id {
			oldest = child
		}
	}
	if oldest == nil {
		o.closed = true
		return nil
	}
	user := "a new " + oldest.kind
	if oldest.owner != nil {
		user = oldest.owner.String()
	}
	if others := len(o.children) - 1; others > 0 {
		user += fmt.Sprintf(" and %d more", others)
	}
	return cause.Newf(ErrInUse, "the %s is in use by %s; close what uses it first, or close the context", o.kind, user)
}

func (o *object) destroy(force bool) error {
	err := o.owner.release(force)
	if err == nil || force {
		o.leave()
		return err
	}
	o.ctx.mu.Lock()
	defer o.ctx.mu.Unlock()
	o.closed = false
	return err
}

// destroyKernel runs the method that destroys o. Each takes the handle as
// attribute 0, and some need room for a response as attribute 1. That counts the
// events to acknowledge, which we have no need for: an event names its object by
// an id that is never reused.
func (o *object) destroyKernel(object, method uint16, response []byte) error {
	err := o.ctx.file.Ioctl(o.ctx.NewCommand(object, method).Handle(0, o.handle).Out(1, response))
	if o.ctx.meansRemoval(err) { // the object went with the device
		return nil
	}
	return err
}
