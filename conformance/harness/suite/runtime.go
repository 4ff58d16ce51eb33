package suite

import (
	"context"
	"io"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// A Runtime runs the nodes of [OwnCluster] scenarios: as local processes, as
// [Processes] does, or in containers. It is used from many goroutines.
type Runtime interface {
	// Name completes "Mixed clusters ran as ...".
	Name() string
	// NewHost makes a place for one server, which this process and every
	// other host can reach. dir is an empty folder on this machine, absolute
	// and the host's alone. The suite removes it after [Host.Close].
	NewHost(ctx context.Context, role report.Role, dir string) (Host, error)
}

// A Host keeps one address and one disk from its making until Close, and runs
// one server at a time on them. Only CopyLog is called concurrently.
type Host interface {
	// Node gives Dir, Host and Port as a server on this host sees them.
	Node() oracle.Node
	// Install makes an [oracle.Java] or an [oracle.Goddard] of this machine
	// available on the host, and returns it with the host's paths.
	Install(ctx context.Context, server oracle.Server) (oracle.Server, error)
	// Start runs a command and waits for its boot line. It may follow Stop
	// or Kill, with the command of another implementation.
	Start(ctx context.Context, command oracle.Command) error
	// Stop sends SIGTERM and waits for the server to end.
	Stop(ctx context.Context) error
	// Kill is kill -9, and waits too.
	Kill(ctx context.Context) error
	// CutOff silences the host without closing its connections.
	CutOff(ctx context.Context) error
	// Reconnect undoes CutOff.
	Reconnect(ctx context.Context) error
	// CopyLog writes the output of every command so far.
	CopyLog(ctx context.Context, w io.Writer) error
	// Close kills whatever runs, and frees the address and the disk.
	Close(ctx context.Context) error
}
