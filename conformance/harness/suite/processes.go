package suite

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// Processes is the [Runtime] that needs no Docker. A host is a block of ports
// on loopback, and cutting one off pauses its process.
type Processes struct{}

// Name implements [Runtime].
func (Processes) Name() string { return "local processes" }

// NewHost implements [Runtime].
func (Processes) NewHost(_ context.Context, _ report.Role, dir string) (Host, error) {
	port, err := oracle.ReservePort()
	if err != nil {
		return nil, err
	}
	return &localHost{dir: dir, port: port}, nil
}

type localHost struct {
	dir     string
	port    *oracle.Port
	process *oracle.Process // nil while no server runs
}

var errNoServer = errors.New("no server is running")

func (h *localHost) Node() oracle.Node { return oracle.Node{Dir: h.dir, Port: h.port.Number} }

func (h *localHost) Install(_ context.Context, server oracle.Server) (oracle.Server, error) {
	return server, nil
}

func (h *localHost) Start(ctx context.Context, command oracle.Command) (err error) {
	if h.process != nil {
		return errors.New("a server is running already")
	}
	h.process, err = oracle.Start(ctx, command)
	return err
}

func (h *localHost) Stop(ctx context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	defer func() { h.process = nil }()
	return h.process.Stop(ctx)
}

func (h *localHost) Kill(context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	h.process.Kill()
	h.process = nil
	return nil
}

func (h *localHost) CutOff(context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	return h.process.Pause()
}

func (h *localHost) Reconnect(context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	return h.process.Resume()
}

func (h *localHost) CopyLog(_ context.Context, w io.Writer) error {
	return copyFile(w, filepath.Join(h.dir, oracle.OutputLog))
}

func (h *localHost) Close(context.Context) error {
	if h.process != nil {
		h.process.Kill()
	}
	h.port.Release()
	return nil
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = io.Copy(w, f)
	return err
}
