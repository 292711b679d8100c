package uverbs

import (
	"context"
	"errors"
	"testing"
)

func TestUnreadEventsAreCounted(t *testing.T) {
	const extra = 5
	c := new(Context)
	for port := range maxEvents + extra {
		c.unread.push(Event{Port: port})
	}
	c.unread.close(ErrRemoved)
	for want := (Event{Port: extra, Lost: extra}); want.Port < maxEvents+extra; want = (Event{Port: want.Port + 1}) {
		if got, err := c.Event(t.Context()); got != want || err != nil {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
	}
	if _, err := c.Event(t.Context()); !errors.Is(err, ErrRemoved) {
		t.Errorf("after the last event: %v", err)
	}
}

func TestEachEventGoesToOneWaiter(t *testing.T) {
	const waiters, events = 8, 3
	c := new(Context)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Event(ended); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	ports := make(chan int)
	for range waiters {
		go func() {
			e, _ := c.Event(t.Context())
			ports <- e.Port
		}()
	}
	for port := 1; port <= waiters; port++ {
		want := 0
		if port <= events {
			want = port
			c.unread.push(Event{Port: port})
		} else {
			c.unread.close(ErrClosed)
		}
		if got := <-ports; got != want {
			t.Errorf("a waiter got port %d, want %d", got, want)
		}
	}
}
