package oracle

import (
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// QuickStart returns JVM options for tests: a JVM that starts fast and idles
// cheaply, at the price of its top speed. TLS is off, since a server would spend
// half its start on keys.
func QuickStart() []string {
	return []string{"-Xmx1g", firstCompilerOnly, "-XX:+UseSerialGC", "-XX:-UsePerfData", noTLS}
}

const (
	firstCompilerOnly = "-XX:TieredStopAtLevel=1"
	noTLS             = "-Dtls.server.mode=disabled"
)

// IPv4Only is the option for a JVM on this machine while containers come and go.
//
// RocketMQ lists the network interfaces whenever it makes a client or a server, and 5.x
// fails with "localHost is null" if one of them vanishes meanwhile. The option hides the
// containers' interfaces, which have only IPv6 addresses. Nothing hides a network's
// bridge, so no Docker network may be removed while such a JVM runs.
const IPv4Only = "-Djava.net.preferIPv4Stack=true"

// Idling returns the settings that a broker on [QuickStart] has unless it is given
// others. By default 5.x spins for 10 s after its start, and walks its 38 MB timer
// wheel every second, which together take most of a core.
func Idling() Settings {
	return Settings{"transactionMetricFlushInterval": "200", "timerFlushIntervalMs": "30000"}
}

// FullSpeed returns JVM options for benchmarks: every compiler, and the
// collector that RocketMQ's own scripts choose.
func FullSpeed() []string {
	return []string{"-server", "-Xms1g", "-Xmx1g", "-XX:+UseG1GC"}
}

// Java builds the commands that run a release.
type Java struct {
	Release
	// Options are the JVM's own, such as [QuickStart] or [FullSpeed].
	Options []string
	// Classes are class path entries to put before the release's jars.
	Classes []string
}

// Name implements [Server].
func (j Java) Name() string { return "java-" + j.Version }

// NameServer implements [Server].
func (j Java) NameServer(n Node) Command {
	return j.command(n, consoleLog, "org.apache.rocketmq.namesrv.NamesrvStartup").asNameServer(n)
}

// Broker implements [Server].
func (j Java) Broker(n Node) Command {
	if slices.Contains(j.Options, firstCompilerOnly) {
		settings := Idling()
		maps.Copy(settings, n.Settings)
		n.Settings = settings
	}
	return j.command(n, consoleLog, "org.apache.rocketmq.broker.BrokerStartup").asBroker(n)
}

// Admin returns the command `mqadmin args...`.
func (j Java) Admin(n Node, args ...string) Command {
	return j.Main(n, "org.apache.rocketmq.tools.command.MQAdminStartup", args...)
}

// ClientLog is where, under its directory, a [Java.Main] writes RocketMQ's log.
const ClientLog = "logs/client.log"

// Main returns the command that runs a class. RocketMQ logs to [ClientLog],
// which leaves the standard streams to the program.
func (j Java) Main(n Node, class string, args ...string) Command {
	c := j.command(n, fileLog, class)
	c.Args = append(c.Args, args...)
	return c
}

func (j Java) command(n Node, logback, class string) Command {
	c := newCommand(string(JVM), n)
	// Without a UTF-8 locale the JVM mangles arguments and paths.
	c.Env = append(c.Env, "LC_ALL=C.UTF-8")
	// 4.x insists on the last three; 5.x would use files inside its jars.
	for _, name := range []string{"logback", "logback_namesrv", "logback_broker", "logback_tools"} {
		c.Files["conf/"+name+".xml"] = logback
	}
	c.Args = append(slices.Concat(j.Options, j.shareOptions()),
		"-Duser.home="+n.Dir,
		"-Dfile.encoding=UTF-8",
		"-Dlogback.configurationFile="+n.Dir+"/conf/logback.xml",
		"-Drmq.logback.configurationFile="+n.Dir+"/conf/logback.xml",
		"-Drocketmq.client.logUseSlf4j=true",
		// A client with no name server asks a host on the internet for one.
		"-Drocketmq.namesrv.domain="+net.JoinHostPort(loopback, strconv.Itoa(n.Port)),
	)
	if ip := net.ParseIP(n.host()); ip != nil && ip.IsLoopback() {
		// RocketMQ looks up the machine's own name, and this keeps every
		// lookup from DNS. A container's hosts file lists its name already.
		name, _ := os.Hostname()
		c.Files["conf/hosts"] = loopback + " localhost " + name + "\n"
		c.Args = append(c.Args, "-Djdk.net.hosts.file="+n.Dir+"/conf/hosts")
	}
	for _, pkg := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"} {
		c.Args = append(c.Args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	classPath := append(slices.Clone(j.Classes), j.ClassPath())
	c.Args = append(c.Args, "-cp", strings.Join(classPath, string(os.PathListSeparator)), class)
	return c
}

const (
	logEnd = `
    <encoder><charset>UTF-8</charset><pattern>%d{HH:mm:ss.SSS} %level %logger{0} [%thread] %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="log"/></root>
</configuration>
`
	consoleLog = `<configuration>
  <appender name="log" class="ch.qos.logback.core.ConsoleAppender">` + logEnd
	fileLog = `<configuration>
  <appender name="log" class="ch.qos.logback.core.FileAppender">
    <file>${user.home}/` + ClientLog + `</file>` + logEnd
)
