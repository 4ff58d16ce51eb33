// Package version owns the name of this build.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker, in `make dist`.
var release string

// String is what --version prints after a program's name.
func String() string {
	name := release
	if info, ok := debug.ReadBuildInfo(); ok {
		name = cmp.Or(name, info.Main.Version)
	}
	return fmt.Sprintf("%s (Goddard, for RocketMQ 5.5.0; %s %s/%s)", cmp.Or(name, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
