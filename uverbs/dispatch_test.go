package uverbs

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// If one of these stops being inlined, its calls become indirect, which is slower.
func TestDataPathInlines(t *testing.T) {
	build := exec.Command("go", "build", "-gcflags=-m", ".")
	build.Env = append(os.Environ(), "GOFLAGS=")
	out, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	names := "(*CQ).Poll (*RecvQueue).Recv submitMlx5 submitRxe writeMlx5 oneMlx5 oneRxe inlineMlx5 inlineRxe recvMlx5 recvRxe pollMlx5 pollRxe"
	for _, method := range strings.Fields("Submit Send SendImm SendInline Write WriteImm WriteInline Read") {
		names += " (*SendQueue)." + method
	}
	for name := range strings.FieldsSeq(names) {
		if !strings.Contains(string(out), "can inline "+name+"\n") {
			t.Errorf("%s is not inlined", name)
		}
	}
}
