package proxy

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Ports are a proxy's listeners.
type Ports struct {
	grpc     net.Listener
	remoting net.Listener // nil without the front
}

// Listen takes both ports or neither. open, unless nil, stands in for the network.
func Listen(cfg *conf.Proxy, open func(addr string) (net.Listener, error)) (_ *Ports, err error) {
	if open == nil {
		open = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	p := new(Ports)
	p.grpc, err = open(net.JoinHostPort(cfg.BindAddress, strconv.Itoa(cfg.GRPCServerPort)))
	if err != nil {
		return nil, fmt.Errorf("cannot take grpcServerPort %d: %w", cfg.GRPCServerPort, err)
	}
	if cfg.RemotingListenPort < 0 {
		return p, nil
	}
	p.remoting, err = open(net.JoinHostPort(cfg.BindAddress, strconv.Itoa(cfg.RemotingListenPort)))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot take remotingListenPort %d: %w", cfg.RemotingListenPort, err), p.grpc.Close())
	}
	return p, nil
}

func (p *Ports) serve(server *remoting.Server) {
	server.Serve(p.grpc)
	if p.remoting != nil {
		server.Serve(p.remoting)
	}
}

// Close is for ports that no proxy has taken. It does nothing to nil.
func (p *Ports) Close() error {
	switch {
	case p == nil:
		return nil
	case p.remoting == nil:
		return p.grpc.Close()
	}
	return errors.Join(p.grpc.Close(), p.remoting.Close())
}
