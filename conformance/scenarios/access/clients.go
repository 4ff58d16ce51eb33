package access

import (
	"errors"
	"regexp"
	"slices"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/message"
)

var refusalRemark = regexp.MustCompile(`AclException|access denied`)

// IsRefusal reports whether a frame is access control's refusal, in either version.
func IsRefusal(f *protocol.Frame) bool {
	return f.IsResponse() && (f.Code == protocol.NoPermission || (f.Code == protocol.SystemError && refusalRemark.Match(f.Remark)))
}

// refusals returns the remarks of those so far, which a client may have hidden.
func refusals(t *suite.T) (remarks []string) {
	for _, f := range t.Wire().Frames() {
		if IsRefusal(f.Frame) {
			remarks = append(remarks, string(f.Remark))
		}
	}
	return remarks
}

// signedClients has each client do its usual work with no more rights than that
// takes, and then be refused without them.
func signedClients(t *suite.T) {
	topic := t.Topic(1)
	sender, reader := t.Signing(Who("sender")), t.Signing(Who("reader"))
	producer, poison := sender.Producer(), topic.Message("fails once, é")
	poison.Tag = driver.Poison
	sent := slices.Concat(
		producer.Send(poison), producer.SendBatch(topic.Messages(2)...),
		sender.ProducerWith(driver.ProducerOptions{Features: driver.Features{Check: driver.Unknown}}).Transact(topic.Message("committed"), driver.Commit),
	)
	if !t.Client().IsGo() {
		sent = append(sent, sender.ProducerWith(driver.ProducerOptions{VIP: true}).Send(topic.Message("by the fast port"))...)
	}
	orderly := reader.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Orderly})
	failing := reader.ConsumerWith(topic, driver.ConsumerOptions{Features: driver.Features{Failures: 1}})
	orderly.Receives(sent)
	t.Eventually("the failed message to reach its retry topic", func() error {
		return holds(t, t.Cluster().Broker(), message.RetryPrefix+failing.Group, 1)
	})
	orderly.Close()
	failing.Close()
	assert.Empty(t, refusals(t))

	intruder := sender.Consumer(topic)
	t.Eventually("the refusal of a consumer that may only send", func() error {
		if len(refusals(t)) == 0 {
			return errors.New("none so far")
		}
		return nil
	})
	assert.Empty(t, intruder.Received())
	intruder.Close()

	forged := Who("sender")
	forged.SecretKey = "not_the_secret"
	for name, credentials := range map[string]acl.Credentials{
		"unsigned": {}, "forged": forged, "unknown": Who("stranger"), "denied": Who("nobody"), "a reader's": Who("reader"),
	} {
		before := len(refusals(t))
		_, err := t.Signing(credentials).Producer().TrySend(topic.Message(name))
		assert.Error(t, err, "a send that is %s", name)
		assert.Greater(t, len(refusals(t)), before, "refusals after a send that is %s", name)
	}
	assert.NoError(t, holds(t, t.Cluster().Broker(), topic.Name, len(sent)))
}
