package main

import (
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestQuery(t *testing.T) {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	host := fabric.NewHost()
	var out strings.Builder
	rig.OK(t, run(host.Verbs(), &out))
	host.LinkDown()
	rig.OK(t, run(host.Verbs(), &out))
	t.Log("\n", &out)
	for _, want := range []string{
		`device "sim0": driver "mlx5"`, "30 SGEs", "port 1: ACTIVE, Ethernet, MTU 4096", "port 1: DOWN",
		"GID 3: " + host.Addr().String() + ", RoCE v2",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q", want)
		}
	}
}
