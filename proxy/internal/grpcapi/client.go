package grpcapi

// A client's life: Telemetry, Heartbeat and NotifyClientTermination.

import (
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
)

// telemetry writes the stream's commands, while another goroutine reads the client's.
func (a *API) telemetry(_ any, stream grpc.ServerStream) error {
	c, err := a.begin(stream.Context(), "Telemetry")
	if err != nil {
		return endStream(stream, err)
	}
	// The Rust SDK waits for the headers before it sends its settings.
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	commands := a.sessions.NewStream()
	defer commands.Close()
	ended := make(chan error, 1)
	a.background.Go(func() { ended <- a.readTelemetry(c, stream, commands) })
	for {
		var cause error
		select {
		case <-commands.Ready:
		case cause = <-ended:
		case <-a.serving.Done():
			return status.Error(codes.Unavailable, "the proxy is stopping")
		}
		for command := commands.Next(); command != nil; command = commands.Next() {
			if err := stream.SendMsg(command); err != nil {
				return err
			}
		}
		if cause != nil {
			return endStream(stream, cause)
		}
	}
}

// endStream gives a refusal both ways, since some SDKs read only gRPC's error.
func endStream(stream grpc.ServerStream, cause error) error {
	if errors.Is(cause, io.EOF) {
		return nil
	}
	if _, isGRPCs := status.FromError(cause); isGRPCs {
		return cause
	}
	refusal := statusOf(cause)
	if err := stream.SendMsg(&messaging.TelemetryCommand{Status: refusal}); err != nil {
		return err
	}
	code := codes.InvalidArgument
	switch {
	case refusal.Code == messaging.Code_UNAUTHORIZED:
		code = codes.PermissionDenied
	case refusal.Code == messaging.Code_NOT_IMPLEMENTED:
		code = codes.Unimplemented
	case refusal.Code == messaging.Code_TOO_MANY_REQUESTS:
		code = codes.ResourceExhausted
	case refusal.Code >= messaging.Code_INTERNAL_ERROR:
		code = codes.Unavailable
	}
	return status.Error(code, refusal.Message)
}

// readTelemetry returns why the stream is to end.
func (a *API) readTelemetry(c *call, stream grpc.ServerStream, commands *sessions.Stream) (err error) {
	session, err := a.sessionOf(c)
	if err != nil {
		return err
	}
	session.Attach(commands) // an SDK that reconnects may send no settings for minutes
	defer func() { a.sessions.Detach(c.identity(), commands) }()
	for {
		command := new(messaging.TelemetryCommand)
		if err := stream.RecvMsg(command); err != nil {
			return err
		}
		c.handled(command)
		switch content := command.Command.(type) {
		case *messaging.TelemetryCommand_Settings:
			err = a.takeSettings(c, commands, content.Settings)
		case *messaging.TelemetryCommand_ThreadStackTrace:
			commands.Answer(content.ThreadStackTrace.GetNonce(), command)
		case *messaging.TelemetryCommand_VerifyMessageResult:
			commands.Answer(content.VerifyMessageResult.GetNonce(), command)
		}
		if err != nil {
			a.log.Warn("a gRPC client's settings were refused", "client", c.clientID, "peer", c.addr, "cause", err)
			return err
		}
	}
}

// learn adds what a call shows of a client's role to its session.
func (a *API) learn(c *call, group string, isPush bool, topic string, filter sessions.Filter) error {
	session, err := a.sessionOf(c)
	if err != nil {
		return err
	}
	if err := session.Learn(group, isPush, topic, filter); err != nil {
		return err
	}
	session.Join(c.ctx)
	return nil
}

// groupOf returns the group of a type of client, or "" for a producer.
func (c *call) groupOf(kind messaging.ClientType, group *messaging.Resource) (string, error) {
	switch kind {
	case messaging.ClientType_PRODUCER:
		return "", nil
	case messaging.ClientType_PUSH_CONSUMER, messaging.ClientType_SIMPLE_CONSUMER:
		if err := checkGroup(group.GetName()); err != nil {
			return "", err
		}
		return group.Name, c.allow(backend.Sub, "", group.Name)
	case messaging.ClientType_LITE_PUSH_CONSUMER, messaging.ClientType_LITE_SIMPLE_CONSUMER:
		return "", errLite()
	}
	return "", messaging.Errorf(messaging.Code_UNRECOGNIZED_CLIENT_TYPE, "the client type %v is not that of a producer, a push consumer or a simple consumer", kind)
}

// kindOf allows for SDKs that leave a heartbeat's client type out.
func kindOf(req *messaging.HeartbeatRequest) messaging.ClientType {
	switch {
	case req.ClientType != messaging.ClientType_CLIENT_TYPE_UNSPECIFIED:
		return req.ClientType
	case req.Group.GetName() == "":
		return messaging.ClientType_PRODUCER
	}
	return messaging.ClientType_SIMPLE_CONSUMER
}

func (a *API) heartbeat(c *call, req *messaging.HeartbeatRequest, _ *messaging.HeartbeatResponse) error {
	kind := kindOf(req)
	group, err := c.groupOf(kind, req.Group)
	if err != nil {
		return err
	}
	if c.rights != nil {
		a.sessions.Retain(c.identity(), c.rights)
	}
	return a.learn(c, group, kind == messaging.ClientType_PUSH_CONSUMER, "", sessions.Filter{})
}

func (a *API) terminate(c *call, req *messaging.NotifyClientTerminationRequest, _ *messaging.NotifyClientTerminationResponse) error {
	if err := c.allow(backend.Sub, "", req.Group.GetName()); err != nil {
		return err
	}
	a.sessions.End(c.identity())
	return nil
}
