package grpcapi

// A client's settings, which it gets back with the server's laid over them.

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
)

// maxTopics limits what one client lists.
const maxTopics = 10_000

func (a *API) takeSettings(c *call, commands *sessions.Stream, settings *messaging.Settings) error {
	if err := a.authenticate(c, "Telemetry"); err != nil { // the stream may have outlived its user's rights
		return err
	}
	role, err := c.roleOf(settings)
	if err != nil {
		return err
	}
	if role.Group == "" {
		a.setForProducer(settings)
	} else if err := a.setForConsumer(c, &role, settings); err != nil {
		return err
	}
	settings.Metric = new(messaging.Metric)

	session, err := a.sessionOf(c)
	if err != nil {
		return err
	}
	if err := session.Declare(role, settings.UserAgent); err != nil {
		return err
	}
	session.Attach(commands) // the session may be a new one
	session.Join(c.ctx)
	return commands.Put(&messaging.TelemetryCommand{Status: statusOf(nil), Command: &messaging.TelemetryCommand_Settings{Settings: settings}})
}

// roleOf checks settings, and the rights to all that they list.
func (c *call) roleOf(settings *messaging.Settings) (role sessions.Role, err error) {
	publishing, subscription := settings.GetPublishing(), settings.GetSubscription()
	role.Group, err = c.groupOf(settings.GetClientType(), subscription.GetGroup())
	switch {
	case err != nil:
		return role, err
	case role.Group == "" && publishing == nil:
		return role, messaging.Errorf(messaging.Code_BAD_REQUEST, "a producer's settings need their publishing part")
	case len(publishing.GetTopics())+len(subscription.GetSubscriptions()) > maxTopics:
		return role, messaging.Errorf(messaging.Code_BAD_REQUEST, "the settings list over %d topics", maxTopics)
	}
	role.IsPush, role.Topics = settings.GetClientType() == messaging.ClientType_PUSH_CONSUMER, map[string]sessions.Filter{}
	for _, resource := range publishing.GetTopics() {
		topic, err := c.allowOnTopic(backend.Pub, resource)
		if err != nil {
			return role, err
		}
		role.Topics[topic] = sessions.Filter{}
	}
	for _, entry := range subscription.GetSubscriptions() {
		topic, denied := c.allowOnTopic(backend.Sub, entry.Topic)
		filter, err := filterOf(entry.Expression)
		if err := cmp.Or(denied, err); err != nil {
			return role, err
		}
		role.Topics[topic] = filter
	}
	return role, nil
}

func (a *API) setForProducer(settings *messaging.Settings) {
	publishing := settings.GetPublishing()
	publishing.ValidateMessageType, publishing.MaxBodySize = a.cfg.EnableTopicMessageTypeCheck, int32(a.cfg.MaxMessageSize)
	if a.cfg.MaxMessageSize <= 0 { // which an SDK would take for the limit
		publishing.MaxBodySize = convert.MaxInflated
	}
	settings.BackoffPolicy = exponential(a.cfg.ProducerBackoffInitial, a.cfg.ProducerBackoffMax, int64(a.cfg.ProducerBackoffMultiplier))
	settings.BackoffPolicy.MaxAttempts = int32(a.cfg.ProducerMaxAttempts)
}

// setForConsumer fails for a group that does not exist, since an SDK decides once whether to consume in order.
func (a *API) setForConsumer(c *call, role *sessions.Role, settings *messaging.Settings) error {
	group, err := a.directory.Group(c.ctx, role.Group, slices.Sorted(maps.Keys(role.Topics))...)
	if err != nil {
		return err
	}
	subscription := settings.GetSubscription()
	subscription.Fifo = new(group.ConsumeMessageOrderly)
	subscription.ReceiveBatchSize, subscription.LongPollingTimeout = new(int32(a.cfg.LongPollingBatchSize)), durationpb.New(a.cfg.MaxLongPolling)
	settings.BackoffPolicy = backoffOf(&group.RetryPolicy)
	settings.BackoffPolicy.MaxAttempts = min(max(group.RetryMaxTimes, 0), math.MaxInt32-1) + 1
	return nil
}

func backoffOf(policy *body.RetryPolicy) *messaging.RetryPolicy {
	if policy.Type == body.RetryExponential {
		steps := policy.Exponential
		if steps == nil {
			steps = new(body.ExponentialRetry)
			steps.SetDefaults()
		}
		return exponential(time.Duration(steps.Initial)*time.Millisecond, time.Duration(steps.Max)*time.Millisecond, steps.Multiplier)
	}
	steps := policy.Customized
	if steps == nil || len(steps.Next) == 0 {
		steps = new(body.CustomizedRetry)
		steps.SetDefaults()
	}
	backoff := new(messaging.CustomizedBackoff)
	for _, millis := range steps.Next {
		backoff.Next = append(backoff.Next, durationpb.New(time.Duration(millis)*time.Millisecond))
	}
	return &messaging.RetryPolicy{Strategy: &messaging.RetryPolicy_CustomizedBackoff{CustomizedBackoff: backoff}}
}

func exponential(initial, most time.Duration, multiplier int64) *messaging.RetryPolicy {
	return &messaging.RetryPolicy{Strategy: &messaging.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &messaging.ExponentialBackoff{
		Initial: durationpb.New(initial), Max: durationpb.New(most), Multiplier: float32(multiplier),
	}}}
}
