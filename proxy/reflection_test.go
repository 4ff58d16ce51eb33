package proxy

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

func TestReflectionHasTheNamesOnTheWire(t *testing.T) {
	found, err := wireFiles().FindDescriptorByName(messaging.Service + ".SendMessage")
	require.NoError(t, err)
	require.EqualValues(t, "apache.rocketmq.v2.Message", found.(protoreflect.MethodDescriptor).Input().Fields().Get(0).Message().FullName())
}
