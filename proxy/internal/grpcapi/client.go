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
//
// Every client keeps both waiting, and Go hardly ever shrinks a stack that has grown. So
// neither does any deep work and then waits, which halves their stacks.
func (a *API) telemetry(_ any, stream grpc.ServerStream) error {
	commands := a.sessions.NewStream()
	defer commands.Close()
	ended := make(chan error, 1)
	if err := onOwnStack(func() error { return a.openTelemetry(stream, commands, ended) }); err != nil {
		return endStream(stream, err)
	}
	for {
		var cause error
		select {
		case <-commands.Ready:
		case cause = <-ended:
		case <-a.serving.Done():
			return nil // every SDK opens another stream, but after an error Rust's spins
		}
		if err := onOwnStack(func() error { return writeCommands(stream, commands) }); err != nil {
			return err
		}
		if cause != nil {
			return endStream(stream, cause)
		}
	}
}

// onOwnStack runs work in a goroutine, and waits for it.
func onOwnStack(work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return <-result
}

func writeCommands(stream grpc.ServerStream, commands *sessions.Stream) error {
	for command := commands.Next(); command != nil; command = commands.Next() {
		if err := stream.SendMsg(command); err != nil {
			return err
		}
	}
	return nil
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
	if metadataOf(stream.Context(), messaging.LanguageKey) == "RUST" {
		return nil // that SDK spins on a stream that has ended with an error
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

// openTelemetry starts to read the client's commands, each in a new goroutine. ended is
// told why the stream is to end.
func (a *API) openTelemetry(stream grpc.ServerStream, commands *sessions.Stream, ended chan<- error) error {
	c, err := a.begin(stream.Context(), "Telemetry")
	if err != nil {
		return err
	}
	commands.Rights = c.rights
	// The Rust SDK waits for the headers before it sends its settings.
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	session, err := a.sessionOf(c)
	if err != nil {
		return err
	}
	session.Attach(commands) // an SDK that reconnects may send no settings for minutes
	var readNext func()
	readNext = func() {
		err := a.readCommand(c, stream, commands)
		if err == nil {
			a.background.Go(readNext)
			return
		}
		a.sessions.Detach(c.identity(), commands)
		ended <- err
	}
	a.background.Go(readNext)
	return nil
}

func (a *API) readCommand(c *call, stream grpc.ServerStream, commands *sessions.Stream) error {
	command := new(messaging.TelemetryCommand)
	if err := stream.RecvMsg(command); err != nil {
		return err
	}
	c.handled(command)
	switch content := command.Command.(type) {
	case *messaging.TelemetryCommand_Settings:
		if err := a.takeSettings(c, commands, content.Settings); err != nil {
			a.log.Warn("a gRPC client's settings were refused", "client", c.clientID, "peer", c.addr, "cause", err)
			return err
		}
	case *messaging.TelemetryCommand_ThreadStackTrace:
		commands.Answer(content.ThreadStackTrace.GetNonce(), command)
	case *messaging.TelemetryCommand_VerifyMessageResult:
		commands.Answer(content.VerifyMessageResult.GetNonce(), command)
	}
	return nil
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
