package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version describes this binary. The go command stamps it with the module's version,
// or in a git checkout with the tag or the commit.
func version(info *debug.BuildInfo, ok bool) string {
	release := "devel"
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		release = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, %s/%s)", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
