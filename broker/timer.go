package broker

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (s *session) recall(*header.TopicName) (*protocol.Frame, error) {
	return nil, unsupported("timer messages")
}
