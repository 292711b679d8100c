package main

import (
	"strings"
	"testing"

	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

func TestGather(t *testing.T) {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	for _, parts := range [][]string{{"a", "bb", "ccc"}, {"<", strings.Repeat("many packets ", 1000), ">"}} {
		got, err := gather(fabric.NewHost().Verbs(), parts...)
		t.Logf("received %.40q", got)
		if want := strings.Join(parts, ""); got != want || err != nil {
			t.Errorf("got %v, want %.40q", err, want)
		}
	}
}
