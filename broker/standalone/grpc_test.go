package standalone_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func sendByGRPC(t *testing.T, addr string, security credentials.TransportCredentials, size int) messaging.Code {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	request := &messaging.SendMessageRequest{Messages: []*messaging.Message{{
		Topic: &messaging.Resource{Name: "news"}, Body: make([]byte, size),
		SystemProperties: &messaging.SystemProperties{MessageId: "01", MessageType: messaging.MessageType_NORMAL},
	}}}
	var response messaging.SendMessageResponse
	ctx := metadata.AppendToOutgoingContext(t.Context(), messaging.ClientIDKey, t.Name())
	require.NoError(t, conn.Invoke(ctx, messaging.Path("SendMessage"), request, &response))
	return response.GetStatus().GetCode()
}

func TestGRPCIsServedAtOnceOnLoopbackWhateverTheFileSays(t *testing.T) {
	file := filepath.Join(t.TempDir(), "broker.conf")
	require.NoError(t, os.WriteFile(file, []byte("bindAddress=0.0.0.0\nnamesrvAddr=127.0.0.1:1\ngrpcServerPort=1\nmaxMessageSize=9000\n"), 0o644))
	cluster, err := standalone.Start(standalone.Options{ConfigFile: file})
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()
	addr := cluster.GRPCAddr()
	assert.True(t, netip.MustParseAddrPort(addr).Addr().IsLoopback(), addr)

	assert.Equal(t, messaging.Code_OK, sendByGRPC(t, addr, insecure.NewCredentials(), 10))
	assert.Equal(t, messaging.Code_OK, sendByGRPC(t, addr, credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}), 10))
	assert.Equal(t, messaging.Code_MESSAGE_BODY_TOO_LARGE, sendByGRPC(t, addr, insecure.NewCredentials(), 9001))

	_, err = cluster.AddBroker("second", nil)
	require.NoError(t, err)
	assert.Equal(t, addr, cluster.GRPCAddr())
}

func TestTheGRPCPortIsChosenOrLeftOut(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	port := taken.Addr().(*net.TCPAddr).Port
	dir := t.TempDir()
	_, err = standalone.Start(standalone.Options{Dir: dir, GRPCPort: port})
	assert.ErrorContains(t, err, fmt.Sprint(port))
	assert.ErrorContains(t, err, "grpcServerPort")
	assert.NoDirExists(t, filepath.Join(dir, "store"))
	_, err = standalone.Start(standalone.Options{ProxySettings: map[string]string{"maxMesageSize": "1"}})
	assert.ErrorContains(t, err, "did you mean maxMessageSize?")

	cluster, err := standalone.Start(standalone.Options{GRPCPort: -1})
	require.NoError(t, err)
	assert.Empty(t, cluster.GRPCAddr())
	assert.NoError(t, cluster.Close())
}
