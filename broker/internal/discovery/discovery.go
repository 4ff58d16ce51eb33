// Package discovery keeps the list of a broker's name servers: as configured,
// as DNS expands it, or as an address server gives it. A look-up that fails or
// finds nothing leaves the last answer in force.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/wakeup"
)

const (
	// patience is how long one round of look-ups may take, as on Java.
	patience = 3 * time.Second
	// retryInterval is the longest wait after a round that failed.
	retryInterval = 5 * time.Second

	maxAnswer  = 64 << 10 // bytes from an address server
	maxServers = 64       // from an address server, or for one name
)

// Config says where to look.
type Config struct {
	conf.Network
	Log *slog.Logger
	// Lookup and Dial, unless nil, stand in for DNS and the network.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, addr string) (net.Conn, error)
}

// Finder looks for name servers.
type Finder struct {
	cfg     Config
	web     *http.Client
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	retime  chan struct{}

	mu         sync.Mutex // held through a round, so that answers are told in order
	tell       func([]string)
	configured []string
	answers    map[string][]string // the last good one for each name, or for the URL
	found      []string
	failing    bool
}

// New looks once, and returns what it found for the configured namesrvAddr.
func New(cfg Config, configured []string) (*Finder, []string) {
	if cfg.Lookup == nil {
		cfg.Lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	// Only the host that the operator named is asked: no proxy, and no redirect.
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxAnswer}
	if cfg.Dial != nil {
		transport.DialContext = func(ctx context.Context, _, addr string) (net.Conn, error) { return cfg.Dial(ctx, addr) }
	}
	f := &Finder{cfg: cfg, configured: configured, retime: make(chan struct{}, 1), web: &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.round()
	return f, f.found
}

// Follow goes on looking until Stop, and calls tell with each new list.
func (f *Finder) Follow(tell func([]string)) {
	f.tell = tell
	if f.cfg.FetchNameSrvAddrByDNSLookup || f.cfg.AddressServer() != "" {
		f.running.Go(f.run)
	}
}

// Configure takes a new namesrvAddr, and tells of its servers before it returns.
func (f *Finder) Configure(configured []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.configured = configured
	f.round()
	wakeup.Send(f.retime)
}

// Stop ends the looking.
func (f *Finder) Stop() {
	f.stop()
	f.running.Wait()
}

func (f *Finder) run() {
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-f.retime:
		case <-time.After(f.interval()):
			f.mu.Lock()
			f.round()
			f.mu.Unlock()
		}
	}
}

func (f *Finder) interval() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	interval := f.cfg.UpdateNameServerAddrPeriod
	if len(f.configured) == 0 {
		interval = f.cfg.FetchNamesrvAddrInterval
	}
	if f.failing {
		return min(interval, retryInterval)
	}
	return interval
}

func (f *Finder) round() {
	found := f.configured
	switch url := f.cfg.AddressServer(); {
	case len(found) == 0 && url != "":
		found = f.askAll([]string{url}, f.fetch)
	case f.cfg.FetchNameSrvAddrByDNSLookup:
		found = f.askAll(found, f.resolve)
	}
	if slices.Equal(found, f.found) || f.ctx.Err() != nil {
		return
	}
	if f.found = found; !slices.Equal(found, f.configured) {
		f.cfg.Log.Info("found name servers", "nameServers", strings.Join(found, ";"))
	}
	if f.tell != nil {
		f.tell(found)
	}
}

// askAll asks all its questions at once, and returns the union of their last good answers.
func (f *Finder) askAll(questions []string, ask func(context.Context, string) ([]string, error)) (found []string) {
	ctx, cancel := context.WithTimeout(f.ctx, patience)
	defer cancel()
	lists, errs := make([][]string, len(questions)), make([]error, len(questions))
	var all sync.WaitGroup
	for i, question := range questions {
		all.Go(func() { lists[i], errs[i] = ask(ctx, question) })
	}
	all.Wait()
	answers := map[string][]string{}
	for i, question := range questions {
		if errs[i] == nil && (len(lists[i]) == 0 || len(lists[i]) > maxServers) {
			errs[i] = fmt.Errorf("it gives %d name servers, and from 1 to %d are taken", len(lists[i]), maxServers)
		}
		if errs[i] != nil {
			lists[i], errs[i] = f.answers[question], fmt.Errorf("%s: %w", question, errs[i])
		}
		answers[question], found = lists[i], append(found, lists[i]...)
	}
	err := errors.Join(errs...)
	if err != nil && !f.failing && f.ctx.Err() == nil {
		f.cfg.Log.Warn("cannot look up name servers; those last found stay in use until it works", "error", err)
	}
	f.answers, f.failing = answers, err != nil
	slices.Sort(found)
	return slices.Compact(found)
}

func (f *Finder) resolve(ctx context.Context, addr string) (found []string, err error) {
	if _, err := netip.ParseAddrPort(addr); err == nil {
		return []string{addr}, nil
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := f.cfg.Lookup(ctx, host)
	for _, ip := range ips {
		found = append(found, net.JoinHostPort(ip.Unmap().String(), port))
	}
	return found, err
}

// fetch reads the first line of the page, as Java does.
func (f *Finder) fetch(ctx context.Context, url string) ([]string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := f.web.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // which would repeat the URL
	}
	defer resp.Body.Close() //nolint:errcheck // only read
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", resp.StatusCode)
	}
	page, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if err != nil {
		return nil, err
	} else if len(page) > maxAnswer {
		return nil, fmt.Errorf("the answer is over %d bytes", maxAnswer)
	}
	line, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(string(page)), "\r", "\n"), "\n")
	return conf.ParseAddresses(line)
}
