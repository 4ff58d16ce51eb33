package containers

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// Every host has an address to itself, so it can use RocketMQ's own ports.
const (
	nameServerPort = 9876
	brokerPort     = 10911
	controllerPort = 9878
)

// Name implements [suite.Runtime].
func (*Engine) Name() string { return "containers" }

// NewHost implements [suite.Runtime].
func (e *Engine) NewHost(_ context.Context, role report.Role, dir string) (suite.Host, error) {
	address, err := e.nextAddress()
	if err != nil {
		return nil, err
	}
	h := &host{engine: e, address: address, port: nameServerPort, dir: dir}
	switch role {
	case report.Broker:
		h.port = brokerPort
	case report.Controller:
		h.port = controllerPort
	}
	return h, nil
}

// A host is an address and a folder. Each server on it is a new container.
type host struct {
	engine  *Engine
	address netip.Addr
	port    int
	dir     string
	process *process // nil while no server runs
}

var errNoServer = errors.New("no server is running")

func (h *host) Node() oracle.Node {
	return oracle.Node{Dir: h.dir, Host: h.address.String(), Port: h.port}
}

// Install has nothing to do: Start makes an image of whatever it is given.
func (h *host) Install(_ context.Context, server oracle.Server) (oracle.Server, error) {
	return server, nil
}

func (h *host) Start(ctx context.Context, command oracle.Command) (err error) {
	if h.process != nil {
		return errors.New("a server is running already")
	}
	h.process, err = h.engine.start(ctx, h.address, command)
	return err
}

func (h *host) Stop(ctx context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	defer func() { h.process = nil }()
	return h.process.Stop(ctx)
}

func (h *host) Kill(context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	defer func() { h.process = nil }()
	return h.process.Kill()
}

func (h *host) CutOff(ctx context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	return h.process.CutOff(ctx)
}

func (h *host) Reconnect(ctx context.Context) error {
	if h.process == nil {
		return errNoServer
	}
	return h.process.Reconnect(ctx)
}

func (h *host) CopyLog(_ context.Context, w io.Writer) error {
	f, err := os.Open(filepath.Join(h.dir, oracle.OutputLog))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = io.Copy(w, f)
	return err
}

func (h *host) Close(ctx context.Context) error {
	if h.process == nil {
		return nil
	}
	return h.Kill(ctx)
}
