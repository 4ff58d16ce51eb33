package directory

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/proxy/backend"
)

type member struct {
	backend.Broker
	addr    string
	ordered bool
}

func (m *member) String() string { return m.addr }

func (m *member) Group(context.Context, string) (body.GroupConfig, error) {
	return body.GroupConfig{ConsumeMessageOrderly: m.ordered}, nil
}

func TestAGroupThatAnEmptyMemberMadeUpIsNotKept(t *testing.T) {
	d := New(t.Context(), nil, nil, nil, "")
	isOrderedOn := func(m *member) bool {
		group, err := d.GroupOn(t.Context(), m, "broker-a", "shipping")
		require.NoError(t, err)
		return group.ConsumeMessageOrderly
	}
	empty := &member{addr: "10.0.0.1:10911"}
	require.False(t, isOrderedOn(empty))
	require.True(t, isOrderedOn(&member{addr: "10.0.0.2:10911", ordered: true}), "the next master")

	d.DoubtGroup(empty, "broker-a", "shipping")
	empty.ordered = true
	require.True(t, isOrderedOn(empty), "once it has copied the groups")
}
