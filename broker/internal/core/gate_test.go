package core

// These tests find the operations by reflection, so a new one that forgets its checks fails them.

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/protocol"
	signing "github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// eachOperation calls every method that takes a Caller, with a name in each of its
// arguments' strings, and gives visit its error.
func (r *rig) eachOperation(skip []string, visit func(name string, err error)) {
	families, called := reflect.ValueOf(r.Core), 0
	for i := range families.NumField() {
		family := families.Field(i)
		for j := range family.NumMethod() {
			method, name := family.Method(j), families.Type().Field(i).Name+"."+family.Type().Method(j).Name
			args, takesCaller := make([]reflect.Value, method.Type().NumIn()), false
			for k := range args {
				if args[k] = reflect.ValueOf(r.caller); method.Type().In(k) == args[k].Type() {
					takesCaller = true
					continue
				}
				args[k] = reflect.New(method.Type().In(k)).Elem()
				fill(args[k], 8)
			}
			if takesCaller && !slices.Contains(skip, name) {
				results := method.Call(args)
				err, _ := results[len(results)-1].Interface().(error)
				visit(name, err)
				called++
			}
		}
	}
	require.Greater(r.t, called, 60)
}

func fill(v reflect.Value, depth int) {
	if depth == 0 {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("x")
	case reflect.Uint8:
		v.SetUint('x')
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth-1)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth-1)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i), depth-1)
			}
		}
	}
}

func TestEveryOperationNeedsARight(t *testing.T) {
	// None of these changes anything, or returns a message or a secret.
	forAnyUser := []string{
		"Popper.Modes", "Members.CheckFilter", "TopicAdmin.All", "TopicAdmin.System", "GroupAdmin.All", "BrokerAdmin.Settings", "BrokerAdmin.RuntimeInfo",
		"Replicas.ConsumerOffsets", "Replicas.DelayOffsets", "Replicas.TimerCheckpoint", "Replicas.TimerMetrics", "Replicas.Status", "Replicas.Epochs",
		"Replicas.Deletions",
	}
	withCore(t, map[string]string{"authenticationEnabled": "true", "authorizationEnabled": "true"}, func(t *testing.T, r *rig) {
		r.send(toT("a message for those that name one"))
		end, cfg := r.cfg.Store.End(), r.cfg.Settings.Conf()
		cfg.InitAuthenticationUser = signing.Credentials{AccessKey: "root", SecretKey: "root-secret"}
		guard := acl.NewGuard(&cfg.Access, nil, must(acl.OpenUsers(crashfs.New(1), r.cfg.Log, cfg, nil)))
		r.caller.Principal = guard.AuthenticateAs(protocol.SendMessage, new(protocol.Frame), r.caller.Addr().Addr())
		r.eachOperation(forAnyUser, func(name string, err error) {
			assert.True(t, isDenied(err), "%s: %v", name, err)
			assert.ErrorContains(t, err, "access denied", name)
		})
		assert.Equal(t, end, r.cfg.Store.End())
	})
}

func TestASlaveRefusesWhatOnlyAMasterDoesAndNothingMalformedIsDone(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.cfg.Accounts, r.cfg.Users = new(acl.Accounts), new(acl.Users)
		r.Core, r.role.isSlave, r.caller.Malformed = New(r.cfg), true, errors.New("malformed")
		var refused []string
		r.eachOperation(nil, func(name string, err error) {
			if isDenied(err) && codeOf(err) == protocol.ServiceNotAvailable {
				refused = append(refused, name)
			} else {
				assert.Equal(t, r.caller.Malformed, err, name)
			}
		})
		assert.ElementsMatch(t, []string{
			"Producer.Add", "Producer.Reply", "Producer.Recall", "Producer.EndTransaction", "Producer.ResumeCheck", "Consumer.SendBack",
			"Popper.Poll", "Popper.CheckAck", "Popper.AckSets", "Popper.ChangeInvisibility", "GroupAdmin.ResetOffsets",
		}, refused)
	})
}
