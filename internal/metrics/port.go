// Package metrics owns a server's HTTP port: Prometheus metrics, health, readiness
// and, if asked for, profiles. A server keeps its own figures, and reads them into
// a [Scrape] only when someone asks.
package metrics

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
	"golang.org/x/net/netutil"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Limits on what peers can make the port hold.
const (
	maxConns     = 256 // further ones wait in the listener's backlog
	maxHeader    = 16 << 10
	readTimeout  = 10 * time.Second // also ends an idle connection
	writeTimeout = time.Minute
)

// Options describe a port.
type Options struct {
	Settings conf.Metrics
	// Host is where to listen if the settings name none.
	Host string
	// These label every metric. Cluster may be empty.
	Cluster, NodeType, NodeID string

	Log *slog.Logger
	// Listen, unless nil, stands in for the network.
	Listen func(addr string) (net.Listener, error)
}

// Source is a server that has started.
type Source struct {
	Collect func(*Scrape)
	// Ready says why the server should get no traffic, or returns nil. It must not block.
	Ready func() error
}

// Port is an HTTP port. A nil one is off, and its methods do nothing.
type Port struct {
	settings  conf.Metrics
	log       *slog.Logger
	labels    []label
	runtime   *prometheus.Registry
	latencies latencies
	server    http.Server
	served    chan struct{}

	source     atomic.Pointer[Source]
	collecting sync.Mutex    // held while the source is read, or replaced
	turn       chan struct{} // one scrape at a time is in memory
}

func unready(reason string) *Source {
	return &Source{Collect: func(*Scrape) {}, Ready: func() error { return errors.New(reason) }}
}

// Open listens, or returns nil if the settings ask for no port. Until [Port.Serve]
// the server is healthy and not ready, so that a long recovery is not cut short.
func Open(o Options) (*Port, error) {
	if o.Settings.MetricsExporterType != conf.ExportProm {
		return nil, nil
	}
	if o.Settings.MetricsPromExporterHost != "" {
		o.Host = o.Settings.MetricsPromExporterHost
	}
	if o.Listen == nil {
		o.Listen = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	listener, err := o.Listen(net.JoinHostPort(o.Host, strconv.Itoa(o.Settings.MetricsPromExporterPort)))
	if err != nil {
		return nil, fmt.Errorf("%w: check metricsPromExporterHost and metricsPromExporterPort", err)
	}
	own := prometheus.Labels{"node_type": o.NodeType, "node_id": strings.ToValidUTF8(o.NodeID, "?")}
	if o.Cluster != "" {
		own["cluster"] = strings.ToValidUTF8(o.Cluster, "?")
	}
	p := &Port{
		settings: o.Settings, log: o.Log, labels: commonLabels(o.Settings.MetricsLabel, own, o.Log),
		runtime: prometheus.NewRegistry(), served: make(chan struct{}), turn: make(chan struct{}, 1),
	}
	prometheus.WrapRegistererWith(own, p.runtime).MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	p.source.Store(unready("starting"))
	p.server = http.Server{
		Handler: p.routes(), ReadTimeout: readTimeout, WriteTimeout: writeTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(o.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(p.served)
		if err := p.server.Serve(netutil.LimitListener(listener, maxConns)); !errors.Is(err, http.ErrServerClosed) {
			p.log.Error("the HTTP port has stopped", "error", err)
		}
	}()
	p.log.Info("serving metrics over HTTP", "address", listener.Addr().String(), "pprof", o.Settings.MetricsPprofEnable)
	return p, nil
}

func (p *Port) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(handler http.HandlerFunc, paths ...string) {
		for _, path := range paths {
			mux.Handle("GET "+path, handler)
		}
	}
	handle(p.scrape, "/metrics", "/{$}")
	handle(func(w http.ResponseWriter, _ *http.Request) { say(w, http.StatusOK, "ok") }, "/healthz", "/-/healthy")
	handle(func(w http.ResponseWriter, _ *http.Request) {
		if err := p.source.Load().Ready(); err != nil {
			say(w, http.StatusServiceUnavailable, err.Error())
		} else {
			say(w, http.StatusOK, "ok")
		}
	}, "/readyz", "/-/ready")
	if p.settings.MetricsPprofEnable {
		handle(profile, "/debug/pprof/{name...}")
	}
	return mux
}

// say answers with a line of plain text.
func say(w http.ResponseWriter, status int, text string) {
	http.Error(w, logging.Printable(text), status)
}

// Observer returns what remoting.Config.Observe needs, which may be nil.
func (p *Port) Observer() func(remoting.Exchange) {
	if p == nil || !p.settings.EnableRemotingMetrics {
		return nil
	}
	return p.latencies.observe
}

// CallObserver is Observer for a proxy's gRPC calls.
func (p *Port) CallObserver() func(Call, time.Duration) {
	if p == nil || !p.settings.EnableRemotingMetrics {
		return nil
	}
	return p.latencies.observeCall
}

// Serve starts showing a server.
func (p *Port) Serve(source Source) {
	if p != nil {
		p.collecting.Lock()
		defer p.collecting.Unlock()
		p.source.Store(&source)
	}
}

// Withdraw says that the server is stopping. Its metrics are not read again.
func (p *Port) Withdraw() { p.Serve(*unready("stopping")) }

// Close withdraws, and closes the port and its connections.
func (p *Port) Close() {
	if p != nil {
		p.Withdraw()
		_ = p.server.Close() // it is closed either way
		<-p.served
	}
}

func (p *Port) collect() *Scrape {
	s := &Scrape{limit: p.settings.MetricsOtelCardinalityLimit}
	p.collecting.Lock()
	defer p.collecting.Unlock()
	source := p.source.Load()
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	s.Gauge("goddard_build_info", "Always 1.").Add(1, "version", version, "rocketmq_version", protocol.Current.Name())
	s.Gauge("goddard_ready", "1 if /readyz succeeds.").Add(Flag(source.Ready() == nil))
	source.Collect(s)
	p.latencies.collect(s)
	return s
}

func (p *Port) scrape(w http.ResponseWriter, r *http.Request) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-r.Context().Done():
		return
	}
	s := p.collect()
	families, err := p.runtime.Gather()
	if err != nil {
		p.log.Warn("some of the process's metrics are missing", "error", err)
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	var body io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer func() { _ = packer.Close() }()
		body = packer
	}
	// A write fails only if the scraper has gone.
	out := bufio.NewWriterSize(body, 32<<10)
	s.write(out, p.labels)
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(out, family)
	}
	_ = out.Flush()
}

// Flag is 1 for true and 0 for false.
func Flag(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// CollectLoad shows what a server's connections hold.
func CollectLoad(s *Scrape, load remoting.Load) {
	s.Gauge("goddard_connections", "Open connections.").Add(float64(load.Conns))
	s.Gauge("goddard_connection_buffer_bytes", "Frames that are arriving, and output that is leaving.").Add(float64(load.Buffered))
	s.Gauge("goddard_connection_spool_bytes", "Large frames of slow peers, which wait on disk.").Add(float64(load.Spooled))
	s.Counter("goddard_connections_refused_total", "Connections that were closed at once, because too many were open.").Add(float64(load.Refused))
}
