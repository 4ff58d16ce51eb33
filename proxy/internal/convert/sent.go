package convert

// From a producer's message to what is stored.

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Sent is a message that has passed its checks.
type Sent struct {
	ID, MessageGroup string
	// Type follows from what the message asks for, whatever type it claims.
	Type       messaging.MessageType
	Body       []byte
	Properties message.Properties
	SysFlag    message.SysFlag
	BornTime   int64
}

// Check returns a message's stored form. Its error is a *messaging.Error.
func Check(cfg *conf.Proxy, m *messaging.Message, peer netip.AddrPort) (s Sent, err error) {
	system := m.GetSystemProperties()
	if system == nil {
		system = new(messaging.SystemProperties)
	}
	s = Sent{ID: system.MessageId, MessageGroup: cmp.Or(system.GetMessageGroup(), m.UserProperties[propMessageGroup]), BornTime: time.Now().UnixMilli()}
	s.Body, s.SysFlag, err = storedBody(m.Body, system.BodyEncoding, cfg.MaxMessageSize)
	if err := cmp.Or(err, checkUserText(cfg, m.UserProperties, system), checkSystemText(cfg, system, s.MessageGroup), s.setType(cfg, system)); err != nil {
		return Sent{}, err
	}
	if system.BornTimestamp.IsValid() {
		s.BornTime = system.BornTimestamp.AsTime().UnixMilli()
	}

	s.Properties = make(message.Properties, 0, 320)
	if len(m.UserProperties) > 0 {
		for _, name := range slices.Sorted(maps.Keys(m.UserProperties)) {
			if name != propMessageGroup && name != propTraceContext {
				s.put(name, m.UserProperties[name])
			}
		}
	}
	s.put(message.PropTags, system.GetTag())
	s.put(message.PropKeys, strings.TrimSpace(strings.Join(system.Keys, " ")))
	s.put(message.PropUniqKey, s.ID)
	s.put(message.PropProducerGroup, m.GetTopic().GetName()) // a check-back goes to the topic's producers
	s.put(propMessageGroup, s.MessageGroup)
	s.put(propTraceContext, cmp.Or(system.GetTraceContext(), m.UserProperties[propTraceContext]))
	s.putNumber(propReconsumeTime, int64(system.GetDeliveryAttempt()))
	s.putNumber(propBornTime, s.BornTime)
	if isBlank(system.BornHost) {
		s.put(propBornHost, peer.String())
	} else {
		s.put(propBornHost, system.BornHost)
	}
	s.putWait(cfg, system)
	if len(s.Properties) > message.MaxProperties {
		return Sent{}, messaging.Errorf(messaging.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the properties have %d bytes in all, and a stored message has room for %d", len(s.Properties), message.MaxProperties)
	}
	return s, nil
}

func (s *Sent) put(name, value string) {
	if name != "" && value != "" {
		s.Properties = message.AppendProperty(s.Properties, name, value)
	}
}

func (s *Sent) putNumber(name string, n int64) {
	var digits [20]byte
	s.Properties = message.AppendProperty(s.Properties, name, strconv.AppendInt(digits[:0], n, 10))
}

// putWait adds what makes a message wait for its commit or its time.
func (s *Sent) putWait(cfg *conf.Proxy, system *messaging.SystemProperties) {
	switch s.Type {
	case messaging.MessageType_TRANSACTION:
		s.SysFlag |= message.Prepared
		s.put(message.PropTransaction, "true")
		if recovery := system.OrphanedTransactionRecoveryDuration; recovery != nil {
			s.putNumber(propImmunity, recovery.Seconds)
		}
	case messaging.MessageType_DELAY:
		due := system.DeliveryTimestamp.AsTime()
		s.putNumber(message.PropTimerDeliverMs, due.UnixMilli())
		if wait := time.Until(due); len(cfg.DelayLevels) > 0 && wait > 0 {
			s.putNumber(message.PropDelayLevel, int64(levelFor(cfg.DelayLevels, wait)))
		}
	}
}

// levelFor returns the first delay level that waits long enough, or 0.
func levelFor(levels []time.Duration, wait time.Duration) int {
	return slices.IndexFunc(levels, func(level time.Duration) bool { return level >= wait }) + 1
}

func (s *Sent) setType(cfg *conf.Proxy, system *messaging.SystemProperties) error {
	claimed, due := system.MessageType, system.DeliveryTimestamp
	switch {
	case system.Priority != nil, claimed == messaging.MessageType_PRIORITY:
		return messaging.Errorf(messaging.Code_NOT_IMPLEMENTED, "priority messages: not supported by Goddard")
	case system.GetLiteTopic() != "", claimed == messaging.MessageType_LITE:
		return messaging.Errorf(messaging.Code_NOT_IMPLEMENTED, "lite topics: not supported by Goddard")
	case claimed == messaging.MessageType_TRANSACTION && due != nil:
		return messaging.Errorf(messaging.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "a transactional message cannot be delayed")
	case claimed == messaging.MessageType_TRANSACTION:
		s.Type = claimed
		if limit := cfg.MaxTransactionRecovery; limit > 0 && system.OrphanedTransactionRecoveryDuration.AsDuration() > limit {
			return messaging.Errorf(messaging.Code_BAD_REQUEST, "the transaction's recovery duration is over the %v of maxTransactionRecoverySecond", limit)
		}
	case due != nil:
		s.Type = messaging.MessageType_DELAY
		return checkDelay(cfg, due.IsValid(), time.Until(due.AsTime()))
	case s.MessageGroup != "":
		s.Type = messaging.MessageType_FIFO
	default:
		s.Type = messaging.MessageType_NORMAL
	}
	return nil
}

func checkDelay(cfg *conf.Proxy, valid bool, wait time.Duration) error {
	const code = messaging.Code_ILLEGAL_DELIVERY_TIME
	switch {
	case !valid:
		return messaging.Errorf(code, "the delivery time is not between the years 1 and 9999")
	case cfg.MaxDelay > 0 && wait > cfg.MaxDelay:
		return messaging.Errorf(code, "the message is due in %v, and the proxy's maxDelayTimeMills allows %v", wait.Round(time.Second), cfg.MaxDelay)
	case len(cfg.DelayLevels) > 0 && levelFor(cfg.DelayLevels, wait) == 0: // Java would deliver it early
		return messaging.Errorf(code, "the message is due in %v, which with useDelayLevel is beyond every messageDelayLevel", wait.Round(time.Second))
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// hasControl also keeps the separators of stored properties out of their text.
func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

// checkWord is for text that may be absent, but not only spaces.
func checkWord(code messaging.Code, what, text string) error {
	switch {
	case text != "" && isBlank(text):
		return messaging.Errorf(code, "the %s has only white space", what)
	case hasControl(text):
		return messaging.Errorf(code, "the %s %.64q has a control character", what, text)
	}
	return nil
}

func checkUserText(cfg *conf.Proxy, properties map[string]string, system *messaging.SystemProperties) error {
	if len(properties) > cfg.UserPropertyMaxNum {
		return messaging.Errorf(messaging.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the message has %d properties, and userPropertyMaxNum is %d", len(properties), cfg.UserPropertyMaxNum)
	}
	tag := system.GetTag()
	size := len(tag)
	for name, value := range properties {
		size += len(name) + len(value)
		switch {
		case isReserved(name):
			return messaging.Errorf(messaging.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property name %.64q is reserved", name)
		case hasControl(name), hasControl(value):
			return messaging.Errorf(messaging.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property %.64q has a control character", name)
		}
	}
	if strings.Contains(tag, "|") {
		return messaging.Errorf(messaging.Code_ILLEGAL_MESSAGE_TAG, "the tag %.64q has a |, which separates the tags of a filter", tag)
	}
	err := checkWord(messaging.Code_ILLEGAL_MESSAGE_TAG, "tag", tag)
	for _, key := range system.Keys {
		size += len(key)
		err = cmp.Or(err, checkWord(messaging.Code_ILLEGAL_MESSAGE_KEY, "key", key))
	}
	if err == nil && cfg.MaxUserPropertySize > 0 && size > cfg.MaxUserPropertySize {
		return messaging.Errorf(messaging.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the properties, tag and keys have %d bytes, and maxUserPropertySize is %d", size, cfg.MaxUserPropertySize)
	}
	return err
}

func checkSystemText(cfg *conf.Proxy, system *messaging.SystemProperties, messageGroup string) error {
	switch {
	case isBlank(system.MessageId):
		return messaging.Errorf(messaging.Code_ILLEGAL_MESSAGE_ID, "the message has no id")
	case cfg.MaxMessageGroupSize > 0 && len(messageGroup) >= cfg.MaxMessageGroupSize:
		return messaging.Errorf(messaging.Code_ILLEGAL_MESSAGE_GROUP, "the message group has %d bytes, and must have fewer than the %d of maxMessageGroupSize", len(messageGroup), cfg.MaxMessageGroupSize)
	case hasControl(system.BornHost), hasControl(system.GetTraceContext()):
		return messaging.Errorf(messaging.Code_BAD_REQUEST, "the born host or the trace context has a control character")
	}
	return cmp.Or(checkWord(messaging.Code_ILLEGAL_MESSAGE_ID, "message id", system.MessageId), checkWord(messaging.Code_ILLEGAL_MESSAGE_GROUP, "message group", messageGroup))
}
