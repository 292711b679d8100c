package main

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/pureverbs/pureverbs/rdmanet"
	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestFetch(t *testing.T) {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	client, server := fabric.NewHost(), fabric.NewHost()
	l, err := rdmanet.Config{Host: server.Verbs()}.Listen(":8080")
	rig.OK(t, err)
	served := make(chan error)
	go func() { served <- serve(l) }()

	var out strings.Builder
	config, url := rdmanet.Config{Host: client.Verbs()}, "http://"+server.Addr().String()+":8080/hello"
	rig.OK(t, fetch(config, url, &out))
	if want := `GET "/hello" over RDMA, from ` + client.Addr().String(); !strings.HasPrefix(out.String(), want) {
		t.Errorf("got %q, want %q", &out, want)
	}
	rig.OK(t, l.Close())
	rig.Is(t, <-served, net.ErrClosed)
	rig.Is(t, fetch(config, url, &out), syscall.ECONNREFUSED)
}
