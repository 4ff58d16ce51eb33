package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/certs"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestAQuorumFormsOverEnforcedTLS(t *testing.T) {
	run(t, 3, func(r *rig) {
		for i := range r.servers {
			cfg := r.config(i)
			cfg.TLS.Mode, cfg.UseTLS = certs.Enforcing, true
			listener, err := r.net.Listen(addrOf(i))
			require.NoError(r, err)
			r.servers[i], err = controller.Start(cfg, controller.Options{Listener: listener, Dial: r.net.Dial})
			require.NoError(r, err)
		}
		_, err := r.client.Call(r.Context(), addrOf(0), protocol.NewRequest(protocol.ControllerGetNextBrokerID, nil, nil))
		assert.ErrorContains(r, err, "connection lost", "plain text")
		require.NoError(r, r.client.Close())

		secure, err := certs.Defaults().ForClient(nil)
		require.NoError(r, err)
		r.client = remoting.NewClient(remoting.Config{Dial: r.net.Dial, ClientTLS: secure}, nil)
		r.leader()
	})
}
