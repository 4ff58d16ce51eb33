// Package netns runs a program again on a machine of its own: a network
// namespace that has only loopback, under a neutral host name. Servers can then
// take their usual ports, and a capture holds nothing of the real machine.
package netns

import "os"

// HostName is the name of the machine inside.
const HostName = "localhost"

// The addresses that [AddBridge] adds, which are those of Docker's default network.
const (
	// RefusingHost answers every SYN with a reset, since nothing listens there.
	RefusingHost = "172.17.0.2"
	// SilentHost answers no packet.
	SilentHost = "172.17.0.3"
)

// DiskDir is where [MountDisk] puts its file system. The name tells nothing of the real machine.
const DiskDir = "/mnt"

const marker = "GODDARD_IN_NAMESPACE"

// Inside reports whether [Command] started this process, which must then call [SetUp].
func Inside() bool { return os.Getenv(marker) != "" }
