package monitoring

import (
	"net"
	"net/http"
	"strconv"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

// freePort returns a port on loopback that stays ours for the test.
func freePort(t *testing.T) string { return strconv.Itoa(oracletest.Port(t)) }

func local(port string) string { return net.JoinHostPort("127.0.0.1", port) }

// exporting returns the settings of an HTTP port.
func exporting(port string) map[string]string {
	return map[string]string{"metricsExporterType": "PROM", "metricsPromExporterPort": port, "metricsLabel": "env:test"}
}

// cluster is a name server and a master in this process.
type cluster struct {
	*standalone.Cluster
	nameServerPort, masterPort string // for HTTP
}

func startCluster(t *testing.T, withController bool) cluster {
	c := cluster{nameServerPort: freePort(t), masterPort: freePort(t)}
	options := standalone.Options{Dir: t.TempDir(), Settings: exporting(c.masterPort), NamesrvSettings: exporting(c.nameServerPort)}
	if withController {
		for key, value := range map[string]string{
			"enableControllerInNamesrv": "true", "controllerStorePath": t.TempDir(),
			"controllerDLegerGroup": "g", "controllerDLegerSelfId": "n0", "controllerDLegerPeers": "n0-" + local(freePort(t)),
		} {
			options.NamesrvSettings[key] = value
		}
	}
	var err error
	c.Cluster, err = standalone.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// addSlave returns its address and its HTTP port.
func (c cluster) addSlave(t *testing.T) (addr, port string) {
	port = freePort(t)
	settings := exporting(port)
	settings["brokerRole"], settings["brokerId"] = "SLAVE", "1"
	addr, err := c.AddBroker("broker-a", settings)
	require.NoError(t, err)
	return addr, port
}

func scrape(t *testing.T, port string) map[string]*dto.MetricFamily {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+local(port)+"/metrics", nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	require.NoError(t, err)
	return families
}
