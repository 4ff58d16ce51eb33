package oracle

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// A ProxyServer is a [Server] that also serves gRPC: [Goddard], or [Java] with the jars of
// [GRPC.Proxy]. A proxy serves gRPC on its port, and remoting on the next one. Java's
// binds every interface.
type ProxyServer interface {
	Server
	// ClusterProxy is a proxy by itself at n, in front of the brokers of n.NameServers.
	ClusterProxy(n Node, keys ProxyKeys) Command
	// LocalProxy is the broker at n, with a proxy on another port of the same process.
	LocalProxy(n Node, port int, keys ProxyKeys) Command
}

// ProxyKeys are keys and values for rmq-proxy.json. They override those that a [Node] implies.
type ProxyKeys map[string]any

const (
	proxyClass  = "org.apache.rocketmq.proxy.ProxyStartup"
	proxyConfig = "conf/rmq-proxy.json"
)

// ClusterProxy implements [ProxyServer].
func (j Java) ClusterProxy(n Node, keys ProxyKeys) Command {
	c := j.withTLS().command(n, consoleLog, proxyClass)
	c.Args = append(c.Args, "-pm", "cluster")
	return c.withProxy(n, n.Port, j.proxyKeys(keys))
}

// LocalProxy implements [ProxyServer].
func (j Java) LocalProxy(n Node, port int, keys ProxyKeys) Command {
	c := j.withTLS().command(n, consoleLog, proxyClass)
	c.Files = j.Broker(n).Files
	c.Args = append(c.Args, "-pm", "local", "-bc", n.Dir+"/conf/broker.conf")
	return c.withProxy(n, port, j.proxyKeys(keys))
}

// withTLS undoes that part of [QuickStart], since Java's SDK speaks TLS by default.
func (j Java) withTLS() Java {
	j.Options = slices.DeleteFunc(slices.Clone(j.Options), func(option string) bool { return option == noTLS })
	return j
}

// proxyKeys spares a proxy on [QuickStart] five of its six clients, and its thread dumps.
func (j Java) proxyKeys(keys ProxyKeys) ProxyKeys {
	if !slices.Contains(j.Options, firstCompilerOnly) {
		return keys
	}
	all := ProxyKeys{"rocketmqMQClientNum": 1, "enablePrintJstack": false, "printThreadPoolStatusInMillis": 600_000}
	maps.Copy(all, keys)
	return all
}

// ClusterProxy implements [ProxyServer].
func (g Goddard) ClusterProxy(n Node, keys ProxyKeys) Command {
	own := ProxyKeys{"bindAddress": n.host(), "stateDir": n.Dir + "/state"}
	maps.Copy(own, keys)
	return newCommand(g.Bin+"/mqproxy", n).withProxy(n, n.Port, own)
}

// LocalProxy implements [ProxyServer].
func (g Goddard) LocalProxy(n Node, port int, keys ProxyKeys) Command {
	c := g.Broker(n)
	c.Args = append(c.Args, "--enable-proxy")
	return c.withProxy(n, port, keys)
}

func (c Command) withProxy(n Node, port int, keys ProxyKeys) Command {
	all := ProxyKeys{
		"namesrvAddr":        strings.Join(n.NameServers, ";"),
		"grpcServerPort":     port,
		"remotingListenPort": port + 1,
		// Each of these two otherwise names an address found on the machine.
		"localServeAddr":     n.host(),
		"remotingAccessAddr": n.host(),
	}
	maps.Copy(all, keys)
	text, err := json.Marshal(all)
	if err != nil {
		panic(err) // a mistake in the caller's literal
	}
	c.Files[proxyConfig] = string(text)
	c.Args = append(c.Args, "-pc", n.Dir+"/"+proxyConfig)
	c.BootLine = "rocketmq-proxy startup successfully"
	return c
}
