package remotingapi

// The broker's settings and figures, and cleaning its store.

import (
	"fmt"
	"runtime"
	"strconv"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) settings(r *request) (*protocol.Frame, error) {
	text, version, err := a.core.BrokerAdmin.Settings(&r.Caller)
	if err != nil {
		return nil, err
	}
	// mqadmin's exports read two more keys. 4.x's throws without the first, and both take
	// the second for the number of processors.
	text += conf.Property("filterServerNums", "0") + conf.Property("clientCallbackExecutorThreads", strconv.Itoa(runtime.NumCPU()))
	h := header.BrokerConfigReply{Version: string(fastjson.Marshal(&version))}
	return protocol.NewResponse(protocol.Success, header.Encode(&h), []byte(text)), nil
}

func (a *API) changeSettings(r *request) (*protocol.Frame, error) {
	unsaved, err := a.core.BrokerAdmin.ChangeSettings(&r.Caller, r.frame.Body)
	resp, err := done(err)
	if unsaved != nil {
		resp.Remark = fmt.Appendf(nil, "in force, but only until the next start: %v", unsaved)
	}
	return resp, err
}

func (a *API) runtimeInfo(r *request) (*protocol.Frame, error) {
	table, err := a.core.BrokerAdmin.RuntimeInfo(&r.Caller)
	return replyJSON(&body.KVTable{Table: table}, err)
}

func (a *API) statistic(r *request, h *header.Statistic) (*protocol.Frame, error) {
	return replyJSON(a.core.BrokerAdmin.Statistic(&r.Caller, h.Name, h.Key))
}

func (a *API) deleteExpiredLog(r *request) (*protocol.Frame, error) {
	return done(a.core.BrokerAdmin.DeleteExpiredLog(&r.Caller))
}

func (a *API) deleteExpiredQueues(r *request) (*protocol.Frame, error) {
	return done(a.core.BrokerAdmin.DeleteExpiredQueues(&r.Caller))
}

func (a *API) deleteUnusedQueues(r *request) (*protocol.Frame, error) {
	return done(a.core.BrokerAdmin.DeleteUnusedQueues(&r.Caller))
}
