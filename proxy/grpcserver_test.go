package proxy

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/goddard-mq/goddard/conformance/checks/bench/sdkload"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func emptyCall[Request any](method string, reply func(*Request) any) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: method, Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		req := new(Request)
		if err := decode(req); err != nil {
			return nil, err
		}
		return reply(req), nil
	}}
}

// emptyService answers a producer, and checks and stores nothing.
func emptyService() *grpc.ServiceDesc {
	ok := &messaging.Status{Code: messaging.Code_OK}
	return &grpc.ServiceDesc{
		ServiceName: messaging.Service,
		Methods: []grpc.MethodDesc{
			emptyCall("QueryRoute", func(*messaging.QueryRouteRequest) any {
				return &messaging.QueryRouteResponse{Status: ok, MessageQueues: []*messaging.MessageQueue{{}}}
			}),
			emptyCall("SendMessage", func(req *messaging.SendMessageRequest) any {
				entry := &messaging.SendResultEntry{Status: ok, MessageId: req.Messages[0].SystemProperties.MessageId}
				return &messaging.SendMessageResponse{Status: ok, Entries: []*messaging.SendResultEntry{entry}}
			}),
		},
		Streams: []grpc.StreamDesc{{StreamName: "Telemetry", ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			err := stream.SendMsg(&messaging.TelemetryCommand{Status: ok})
			<-stream.Context().Done()
			return err
		}}},
	}
}

// BenchmarkEmptySend is the floor under BenchmarkSend of package sdkload: the same load on
// the same gRPC server, whose handler does nothing.
func BenchmarkEmptySend(b *testing.B) {
	defer runtime.KeepAlive(make([]byte, 48<<20)) // for the collector's pace in a busy proxy
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	log := slog.New(slog.DiscardHandler)
	server := newGRPCServer(conf.DefaultProxy(), log, emptyService(), listener.Addr())
	defer server.stop(b.Context(), func() {})
	port := remoting.NewServer(server.share(remoting.Config{Log: log}), nil)
	defer port.Shutdown(b.Context())
	go port.Serve(listener)

	load := sdkload.Load{Target: sdkload.Target{Addr: listener.Addr().(*net.TCPAddr).AddrPort(), Topic: "T"}, Clients: 4, InFlight: 64, Size: 1024, Count: int64(b.N)}
	b.ReportAllocs()
	b.ResetTimer()
	_, err = load.Send(b.Context())
	b.StopTimer()
	require.NoError(b, err)
}
