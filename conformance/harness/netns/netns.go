// Package netns runs a program again on a machine of its own: a network
// namespace that has only loopback, under a neutral host name. Servers can then
// take their usual ports, and a capture holds nothing of the real machine.
package netns

import "os"

// HostName is the name of the machine inside.
const HostName = "localhost"

const marker = "GODDARD_IN_NAMESPACE"

// Inside reports whether [Command] started this process, which must then call [SetUp].
func Inside() bool { return os.Getenv(marker) != "" }
