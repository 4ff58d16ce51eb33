package remotingapi

// Managing access control: the accounts of ACL 1.0, and the users and policies of ACL 2.0.

import (
	"cmp"
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// 4.x's codes for a change that failed, which 5.x has given other meanings.
const (
	putAccountFailed    protocol.Code = 209
	deleteAccountFailed protocol.Code = 210
	whiteListFailed     protocol.Code = 211
)

// failingWith is for a change to accounts, whose every failure has one code.
func failingWith(code protocol.Code, serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		resp, err := serve(r)
		if err != nil && !isDenied(err) {
			err = protocol.Errorf(code, "%s", protocol.ErrorResponse(err).Remark)
		}
		return resp, err
	}
}

// signed returns the caller, with the name that it signed with.
func (r *request) signed() *core.Caller {
	r.AccessKey = signer(r.frame)
	return &r.Caller
}

func (a *API) putAccount(r *request, h *header.PutAccount) (*protocol.Frame, error) {
	return done(a.core.AccessAdmin.PutAccount(r.signed(), acl.AccountChange{
		AccessKey: h.AccessKey, SecretKey: h.SecretKey, Admin: h.Admin, DefaultTopicPerm: h.DefaultTopicPerm, DefaultGroupPerm: h.DefaultGroupPerm,
		WhiteRemoteAddress: ifSet(h.WhiteRemoteAddress), TopicPerms: ifSet(h.TopicPerms), GroupPerms: ifSet(h.GroupPerms),
	}))
}

func (a *API) deleteAccount(r *request, h *header.DeleteAccount) (*protocol.Frame, error) {
	return done(a.core.AccessAdmin.DeleteAccount(r.signed(), h.AccessKey))
}

func (a *API) setWhiteList(r *request, h *header.WhiteList) (*protocol.Frame, error) {
	if !h.Addresses.Set {
		r.reject(errors.New("header field globalWhiteAddrs is missing"))
	}
	return done(a.core.AccessAdmin.SetWhiteList(r.signed(), h.Addresses.Value, h.File))
}

func (a *API) accountVersions(r *request) (*protocol.Frame, error) {
	main, byPath, err := a.core.AccessAdmin.AccountVersions(r.signed())
	cfg := a.cfg.Settings.Get()
	return reply(&header.AccountVersions{
		Version: string(fastjson.Marshal(&main)), FileVersions: string(fastjson.Marshal(&byPath)),
		Cluster: cfg.BrokerClusterName, BrokerName: cfg.BrokerName, BrokerAddr: cfg.Addr(),
	}, nil, err)
}

func (a *API) allAccounts(r *request) (*protocol.Frame, error) {
	all, err := a.core.AccessAdmin.Accounts(r.signed())
	return withFields(replyJSON(&all, err))
}

func requireUserName(r *request, h *header.UserName) {
	if strings.TrimSpace(h.Name) == "" {
		r.reject(protocol.Errorf(protocol.InvalidParameter, "header field username is missing"))
	}
}

func (a *API) putUser(r *request, h *header.UserName) (*protocol.Frame, error) {
	requireUserName(r, h)
	var user body.User
	if decodeBody(r.frame, &user) != nil { // whose error could quote the password
		r.reject(protocol.Errorf(protocol.SystemError, "%s needs a body that is a user in JSON", r.frame.Name()))
	}
	user.Name = h.Name
	if r.frame.Code == protocol.AuthCreateUser {
		return done(a.core.AccessAdmin.CreateUser(r.signed(), user))
	}
	return done(a.core.AccessAdmin.UpdateUser(r.signed(), user))
}

func (a *API) deleteUser(r *request, h *header.UserName) (*protocol.Frame, error) {
	return done(a.core.AccessAdmin.DeleteUser(r.signed(), h.Name))
}

func (a *API) getUser(r *request, h *header.UserName) (*protocol.Frame, error) {
	requireUserName(r, h)
	user, found, err := a.core.AccessAdmin.User(r.signed(), h.Name)
	return replyIf(found, &user, err)
}

func (a *API) listUsers(r *request, h *header.UserFilter) (*protocol.Frame, error) {
	users, err := a.core.AccessAdmin.Users(r.signed(), h.Part)
	return replyIf(len(users) > 0, &users, err)
}

func (a *API) grant(r *request, h *header.Subject) (*protocol.Frame, error) {
	var given body.ACL
	r.reject(decodeBody(r.frame, &given))
	r.require("policies", len(given.Policies) > 0)
	given.Subject = cmp.Or(given.Subject, h.Subject)
	return done(a.core.AccessAdmin.Grant(r.signed(), given))
}

func (a *API) revoke(r *request, h *header.Subject) (*protocol.Frame, error) {
	return done(a.core.AccessAdmin.Revoke(r.signed(), h.Subject, h.PolicyType, h.Resource))
}

func (a *API) getPolicies(r *request, h *header.Subject) (*protocol.Frame, error) {
	found, err := a.core.AccessAdmin.Policies(r.signed(), h.Subject)
	return replyIf(len(found.Policies) > 0, &found, err)
}

func (a *API) listPolicies(r *request, h *header.ACLFilter) (*protocol.Frame, error) {
	found, err := a.core.AccessAdmin.AllPolicies(r.signed(), h.Subject, h.Resource)
	return replyIf(len(found) > 0, &found, err)
}

// replyIf gives no body for a search that found nothing, as Java does.
func replyIf(found bool, content any, err error) (*protocol.Frame, error) {
	if !found {
		return done(err)
	}
	return reply(nil, content, err)
}
