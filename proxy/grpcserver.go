package proxy

// The gRPC server. It listens on no port itself: the remoting server accepts on both, reads
// any PROXY header and TLS handshake, and hands over the connections that speak HTTP/2.

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// maxStreams limits the calls of one connection. A client's further calls wait for their turn.
	maxStreams     = 4096
	maxHeaderBytes = 16 << 10
	// A connection that has been silent for pingAfter is pinged, and closed unless it answers in time.
	pingAfter, pingPatience = time.Minute, 30 * time.Second
	prefacePatience         = 10 * time.Second

	// headerTableBytes holds the header fields that an SDK repeats. It fills any more room with
	// the id and the timeout of each call, which the connection would then keep.
	headerTableBytes = 1 << 10
	// streamWorkers are goroutines whose stacks have grown already, which saves a call a tenth of
	// its CPU time. A call that finds none free gets a new goroutine.
	streamWorkers = 256
	// Fixed windows spare the ping with which gRPC would follow each lone call. The connection's
	// window holds no memory, since gRPC returns it as soon as it has read the bytes.
	streamWindow, connectionWindow = 1 << 20, 16 << 20
)

type grpcServer struct {
	server   *grpc.Server
	health   *health.Server
	listener *handover
	serving  sync.WaitGroup
}

func newGRPCServer(cfg *conf.Proxy, log *slog.Logger, service *grpc.ServiceDesc, addr net.Addr) *grpcServer {
	s := &grpcServer{listener: newHandover(addr, log), health: health.NewServer()}
	s.server = grpc.NewServer(
		grpc.MaxRecvMsgSize(cfg.GRPCMaxInboundMessageSize), grpc.MaxConcurrentStreams(maxStreams), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(prefacePatience), grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingPatience}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.ReadBufferSize(0), // clientConn has the buffer
		grpc.HeaderTableSize(headerTableBytes), grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticConnWindowSize(connectionWindow), grpc.StaticStreamWindowSize(streamWindow),
	)
	s.server.RegisterService(service, nil)
	grpc_health_v1.RegisterHealthServer(s.server, s.health)
	serveReflection(s.server)
	s.serving.Go(func() { _ = s.server.Serve(s.listener) }) // the listener fails only when it is closed
	return s
}

// share returns wire for the server that is to hand connections over.
func (s *grpcServer) share(wire remoting.Config) remoting.Config {
	wire.Divert = remoting.Diversion{Prefix: messaging.Preface, Take: s.listener.take}
	return wire
}

func (s *grpcServer) connections() int { return int(s.listener.open.Load()) }

// stop tells clients to go away, has endWaits end the calls that would last, and waits for
// the rest until ctx ends.
func (s *grpcServer) stop(ctx context.Context, endWaits func()) {
	s.health.Shutdown()
	s.serving.Go(s.server.GracefulStop)
	endWaits()
	defer context.AfterFunc(ctx, s.listener.closeConnections)()
	s.serving.Wait()
}
