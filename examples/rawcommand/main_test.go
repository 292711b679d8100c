package main

import (
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/tests/rig"
	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestRawCommand(t *testing.T) {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	var out strings.Builder
	rig.OK(t, run(fabric.NewHost().Verbs(), &out))
	t.Log("\n", &out)
	for want, count := range map[string]int{"GET_CONTEXT": 1, "QUERY_GID_ENTRY": 2, "GID 0 is fe80::": 1} {
		if strings.Count(out.String(), want) < count {
			t.Errorf("the output lacks %q", want)
		}
	}
}
