// Package grpcapi serves the MessagingService of RocketMQ's 5.x SDKs. This file has the
// table of calls, and each family of them has a file whose handlers check a request and
// its caller's rights, and then use the brokers.
//
// A refusal travels in the reply's Status, under gRPC's OK, as SDKs expect. Only a
// telemetry stream ends with one of gRPC's own errors.
package grpcapi

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/directory"
	"github.com/goddard-mq/goddard/proxy/internal/renewal"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Config is what the API needs.
type Config struct {
	Settings  *conf.Proxy
	Log       *slog.Logger
	Directory *directory.Directory
	// Guard is nil if nobody is checked.
	Guard backend.Guard
	// HandlesPath, unless empty, is the file in FS that keeps the renewed handles over a restart.
	FS          vfs.FS
	HandlesPath string
	// Observe, unless nil, hears of every answered call.
	Observe func(metrics.Call, time.Duration)
}

// API is the handlers of all calls.
type API struct {
	cfg       *conf.Proxy
	log       *slog.Logger
	directory *directory.Directory
	guard     backend.Guard
	observer  func(metrics.Call, time.Duration)
	renewals  *renewal.Table
	sessions  *sessions.Table

	serving    context.Context // ends at Stop
	stop       context.CancelFunc
	background sync.WaitGroup

	receives   atomic.Int64 // that are under way
	delivering atomic.Int64 // bytes of messages that have been popped and not sent
	watches    singleflight.Group
}

// New returns the API, which must be closed.
func New(cfg Config) (_ *API, err error) {
	a := &API{cfg: cfg.Settings, log: cfg.Log, directory: cfg.Directory, guard: cfg.Guard, observer: cfg.Observe}
	a.renewals, err = renewal.Open(renewal.Config{
		Change: a.change, FS: cfg.FS, Path: cfg.HandlesPath, Log: cfg.Log, Ahead: a.cfg.RenewAhead, Longest: a.cfg.RenewMax,
	})
	if err != nil {
		return nil, err
	}
	a.sessions = sessions.New(sessions.Config{Log: a.log, Directory: a.directory, Renewals: a.renewals, Expiry: a.cfg.ChannelExpiredTimeout})
	a.serving, a.stop = context.WithCancel(context.Background())
	a.background.Go(func() { a.sessions.Run(a.serving) })
	return a, nil
}

// Service returns the table of calls, for a gRPC server. Any other call is UNIMPLEMENTED.
func (a *API) Service() *grpc.ServiceDesc {
	return &grpc.ServiceDesc{
		ServiceName: messaging.Service,
		Methods: []grpc.MethodDesc{
			unary(a, "QueryRoute", a.queryRoute),
			unary(a, "QueryAssignment", a.queryAssignment),
			unary(a, "Heartbeat", a.heartbeat),
			unary(a, "NotifyClientTermination", a.terminate),
			unary(a, "SendMessage", a.send),
			unary(a, "EndTransaction", a.endTransaction),
			unary(a, "RecallMessage", a.recall),
			unary(a, "AckMessage", a.ack),
			unary(a, "ChangeInvisibleDuration", a.changeInvisibility),
			unary(a, "ForwardMessageToDeadLetterQueue", a.forwardToDeadLetters),
			unary(a, "SyncLiteSubscription", syncLiteSubscription),
		},
		Streams: []grpc.StreamDesc{
			{StreamName: "ReceiveMessage", Handler: a.receive, ServerStreams: true},
			{StreamName: "Telemetry", Handler: a.telemetry, ServerStreams: true, ClientStreams: true},
		},
	}
}

// reply is a pointer to a call's reply.
type reply[T any] interface {
	*T
	proto.Message
	GetStatus() *messaging.Status
}

// unary makes a call of a handler. The handler's error becomes the reply's Status, which
// is otherwise OK unless the handler has set it.
func unary[Request, Reply any, R reply[Reply]](a *API, method string, handle func(*call, *Request, R) error) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: method, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		req, resp, began := new(Request), R(new(Reply)), a.now()
		c, err := a.begin(ctx, method)
		if err == nil {
			if err := decode(req); err != nil {
				return nil, err
			}
			err = handle(c, req, resp)
			c.handled(req)
		}
		if err != nil || resp.GetStatus() == nil {
			fields := resp.ProtoReflect()
			fields.Set(fields.Descriptor().Fields().ByName("status"), protoreflect.ValueOfMessage(statusOf(err).ProtoReflect()))
		}
		a.observe(method, resp.GetStatus(), began)
		return resp, nil
	}}
}

// now reads the clock only if somebody observes calls.
func (a *API) now() time.Time {
	if a.observer == nil {
		return time.Time{}
	}
	return time.Now()
}

func (a *API) observe(method string, status *messaging.Status, began time.Time) {
	if a.observer != nil {
		a.observer(metrics.Call{Method: method, Status: status.Code.String(), Waits: method == "ReceiveMessage"}, time.Since(began))
	}
}

func syncLiteSubscription(*call, *messaging.SyncLiteSubscriptionRequest, *messaging.SyncLiteSubscriptionResponse) error {
	return errLite()
}

// Figures are counts of what the API holds at one moment.
type Figures struct{ Clients, Receives, RenewedHandles int }

// Figures returns them.
func (a *API) Figures() Figures {
	return Figures{Clients: a.sessions.Len(), Receives: int(a.receives.Load()), RenewedHandles: a.renewals.Len()}
}

// Stop answers the receives that wait, and ends the telemetry streams.
func (a *API) Stop() { a.stop() }

// Close saves the renewed handles. No call may be under way.
func (a *API) Close() error {
	a.stop()
	a.background.Wait()
	return a.renewals.Close()
}
