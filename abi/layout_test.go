package abi

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

type constant struct {
	name  string
	value uint64
}

type member struct {
	name         string
	offset, size uintptr
}

// A layout is what the Go compiler made of one C type.
type layout struct {
	cType   string
	size    uintptr
	members []member
}

// askCompiler has the C compiler assert the layouts and constants against the
// uapi headers, and returns its complaints.
func askCompiler(t *testing.T, layouts []layout, constants []constant) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the uapi headers are Linux's")
	}
	var c strings.Builder
	c.WriteString("#include <stddef.h>\n")
	for _, h := range headers {
		fmt.Fprintf(&c, "#include <%s>\n", h)
	}
	assert := func(expression string, want uint64) {
		fmt.Fprintf(&c, "_Static_assert(%s == %dull, \"%[1]s is %[2]d in Go\");\n", expression, want)
	}
	for _, l := range layouts {
		assert("sizeof("+l.cType+")", uint64(l.size))
		for _, m := range l.members {
			assert(fmt.Sprintf("offsetof(%s, %s)", l.cType, m.name), uint64(m.offset))
			assert(fmt.Sprintf("sizeof(((%s *)0)->%s)", l.cType, m.name), uint64(m.size))
		}
	}
	for _, k := range constants {
		assert(k.name, k.value)
	}
	cc := exec.Command("gcc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(c.String())
	out, err := cc.CombinedOutput()
	if err != nil && len(out) == 0 {
		t.Fatalf("%v: install gcc and linux-libc-dev", err)
	}
	return string(out)
}

func TestCompilerAgrees(t *testing.T) {
	if out := askCompiler(t, layouts, constants); out != "" {
		t.Error(out)
	}
	t.Logf("%d structs, %d constants", len(layouts), len(constants))
}

func TestCompilerNoticesAMovedField(t *testing.T) {
	moved := layout{"struct ib_uverbs_sge", 16, []member{{"lkey", 8, 4}}}
	if out := askCompiler(t, []layout{moved}, nil); !strings.Contains(out, "lkey) is 8 in Go") {
		t.Errorf("the compiler said %q", out)
	}
}
