package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// operatorConfig is where Apache's operator mounts the settings that its brokers share.
const operatorConfig = "/root/rocketmq/broker/conf/broker-common.conf"

// The roles that a pod can have.
const (
	NameServer = "nameserver"
	Broker     = "broker"
	Controller = "controller"
)

// Role tells from its variables what a pod with no command is for.
func Role(getenv func(string) string) string {
	switch {
	case getenv("BROKER_NAME") != "":
		return Broker
	case getenv("controllerDLegerPeers") != "":
		return Controller
	}
	return NameServer
}

// UnderOperator reports whether a broker's pod is one of Apache's operator's.
func UnderOperator(getenv func(string) string) bool {
	_, err := os.Stat(operatorConfig)
	return err == nil && getenv("GODDARD_CONFIG") == "" && getenv("BROKER_NAME") != ""
}

// Config returns a pod's config file: the shared settings, under those in its variables.
func Config(role string, getenv func(string) string) ([]byte, error) {
	path := getenv("GODDARD_CONFIG")
	if role == Broker && UnderOperator(getenv) {
		path = operatorConfig
	}
	var shared []byte
	if path != "" {
		var err error
		if shared, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("read the shared settings: %w", err)
		}
	}
	own := map[string]string{}
	switch role {
	case Broker:
		for key, variable := range map[string]string{
			"brokerClusterName": "BROKER_CLUSTER_NAME", "brokerName": "BROKER_NAME", "brokerId": "BROKER_ID", "brokerIP1": "POD_IP", "brokerIP2": "POD_IP",
			"namesrvAddr": "NAMESRV_ADDR", "enableControllerMode": "enableControllerMode", "controllerAddr": "controllerAddr",
		} {
			own[key] = getenv(variable)
		}
		if id := own["brokerId"]; id != "" && id != "0" {
			own["brokerRole"] = string(conf.Slave)
		}
	case Controller:
		for _, key := range []string{"controllerDLegerGroup", "controllerDLegerPeers", "controllerStorePath"} {
			own[key] = getenv(key)
		}
		// The operator names a member after its pod, less the hyphens, which would end the name.
		own["controllerDLegerSelfId"] = strings.ReplaceAll(getenv("MY_POD_NAME"), "-", "")
	}
	text, err := conf.Overlay(shared, own)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// AwaitMetadata is for a new broker under the operator. When that adds a broker to a
// cluster, it writes the cluster's topics and groups into the store just after the
// container has started, and nothing says whether it will. It reports whether they came.
func AwaitMetadata(ctx context.Context, store string, patience time.Duration) bool {
	whole := func(name string) bool {
		data, _ := os.ReadFile(filepath.Join(store, "config", name))
		value, err := fastjson.Parse(data)
		return err == nil && value.Kind == fastjson.Object
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !whole("topics.json") || !whole("subscriptionGroup.json") {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(50 * time.Millisecond):
		}
	}
	return true
}

// IsNew reports whether no broker has run on a store.
func IsNew(store string) bool {
	_, err := os.Stat(filepath.Join(store, "lock"))
	return errors.Is(err, fs.ErrNotExist)
}
