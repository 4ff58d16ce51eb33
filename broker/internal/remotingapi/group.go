package remotingapi

// Creating, changing, deleting and describing consumer groups.

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) putGroup(r *request, group *body.GroupConfig) (*protocol.Frame, error) {
	return done(a.core.GroupAdmin.Put(&r.Caller, []body.GroupConfig{*group}))
}

func (a *API) putGroups(r *request, list *body.GroupList) (*protocol.Frame, error) {
	r.require("groupConfigList", list.Groups != nil)
	return done(a.core.GroupAdmin.Put(&r.Caller, list.Groups))
}

func (a *API) deleteGroup(r *request, h *header.DeleteGroup) (*protocol.Frame, error) {
	return done(a.core.GroupAdmin.Delete(&r.Caller, h.Group, h.CleanOffsets))
}

func (a *API) getGroup(r *request, h *header.GetGroup) (*protocol.Frame, error) {
	group, err := a.core.GroupAdmin.Get(&r.Caller, h.Group)
	return replyJSON(&group, err)
}

func (a *API) allGroups(r *request, h *header.GroupPage) (*protocol.Frame, error) {
	table, err := a.core.GroupAdmin.All(&r.Caller)
	if err != nil {
		return nil, err
	}
	part := body.GroupTable{DataVersion: table.DataVersion, Forbidden: map[string]map[string]int32{}}
	part.Groups, err = page(table.Groups, table.DataVersion, h.Page)
	for name, denied := range table.Forbidden {
		if _, inPage := part.Groups[name]; inPage || h.Page == (header.Page{}) {
			part.Forbidden[name] = denied
		}
	}
	return reply(&header.GroupTotal{Total: int32(len(table.Groups))}, &part, err)
}

func (a *API) forbid(r *request, h *header.ForbidGroup) (*protocol.Frame, error) {
	readable, err := a.core.GroupAdmin.Readable(&r.Caller, keyOf(&h.GroupTopic), ifSet(h.Readable))
	return replyJSON(&body.GroupForbidden{Group: h.Group, Topic: h.Topic, Readable: readable}, err)
}

// ifSet returns nil for a field that is absent.
func ifSet[T header.Scalar](field header.Optional[T]) *T {
	if !field.Set {
		return nil
	}
	return &field.Value
}
