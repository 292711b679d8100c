package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"
)

// The two ends of a tool meet over TCP, to learn each other's RDMA addresses.

// acceptClient waits for one client, for as long as ctx lasts.
func (a *app) acceptClient(ctx context.Context, port int) (net.Conn, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	l, err := config.Listen(ctx, "tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with -p", err)
	}
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	fmt.Fprintf(a.stderr, "waiting for a client on TCP port %d\n", port)
	conn, err := l.Accept()
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return conn, err
}

func dialServer(ctx context.Context, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, fmt.Errorf("%w; start the server first, by the same command with no host", err)
}
