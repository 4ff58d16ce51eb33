package discovery

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
)

// world is DNS and an address server, which give one text for each question.
type world struct {
	*Finder
	answers sync.Map
	told    chan []string
}

func (w *world) answer(question string) string {
	text, _ := w.answers.LoadOrStore(question, "")
	return text.(string)
}

func (w *world) lookup(ctx context.Context, host string) (ips []netip.Addr, err error) {
	if w.answer(host) == "hang" {
		<-ctx.Done()
		return nil, errors.New("no answer")
	}
	for ip := range strings.FieldsSeq(w.answer(host)) {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	return ips, nil
}

func (w *world) ServeHTTP(out http.ResponseWriter, req *http.Request) {
	switch page := w.answer(req.URL.Path); page {
	case "moved":
		http.Redirect(out, req, "/elsewhere", http.StatusFound)
	case "broken":
		http.Error(out, "10.9.9.9:1", http.StatusInternalServerError)
	case "hang":
		<-req.Context().Done()
	default:
		_, _ = io.WriteString(out, page)
	}
}

func (w *world) start(t *testing.T, settings map[string]string) []string {
	cfg, err := conf.NewBroker(settings)
	require.NoError(t, err)
	var network memnet.Network
	l, err := network.Listen("127.0.0.1:8080")
	require.NoError(t, err)
	web := &http.Server{Handler: w}
	go func() { _ = web.Serve(l) }()
	t.Cleanup(func() { _ = web.Close() })

	var found []string
	w.told = make(chan []string, 10)
	w.Finder, found = New(Config{Network: cfg.Network, Log: slog.New(slog.DiscardHandler), Lookup: w.lookup, Dial: network.Dial}, cfg.NamesrvAddr)
	w.Follow(func(found []string) { w.told <- found })
	t.Cleanup(w.Stop)
	return found
}

// after returns the lists that are told within a time.
func (w *world) after(wait time.Duration) (lists [][]string) {
	time.Sleep(wait)
	for synctest.Wait(); len(w.told) > 0; {
		lists = append(lists, <-w.told)
	}
	return lists
}

func TestNamesAreResolvedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		w.answers.Store("a.test", "10.0.0.2 ::ffff:10.0.0.1")
		found := w.start(t, map[string]string{"namesrvAddr": "a.test:1;b.test:2;10.0.0.1:1", "fetchNameSrvAddrByDnsLookup": "true"})
		assert.Equal(t, []string{"10.0.0.1:1", "10.0.0.2:1"}, found)

		w.answers.Store("b.test", "2001:db8::1")
		assert.Equal(t, [][]string{{"10.0.0.1:1", "10.0.0.2:1", "[2001:db8::1]:2"}}, w.after(retryInterval), "a name that failed is soon tried again")
		w.answers.Store("a.test", "10.0.0.3")
		w.answers.Store("b.test", "hang")
		assert.Empty(t, w.after(time.Minute))
		assert.Equal(t, [][]string{{"10.0.0.1:1", "10.0.0.3:1", "[2001:db8::1]:2"}}, w.after(time.Minute+patience))

		w.Configure([]string{"a.test:9"})
		assert.Equal(t, [][]string{{"10.0.0.3:9"}}, w.after(0))
		assert.Empty(t, w.after(time.Hour))
	})
}

func TestNamesStayNamesByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		w.answers.Store("a.test", "10.0.0.2")
		assert.Equal(t, []string{"z.test:1", "a.test:1"}, w.start(t, map[string]string{"namesrvAddr": "z.test:1;a.test:1"}))
		w.Configure(nil)
		assert.Equal(t, [][]string{nil}, w.after(time.Hour))
	})
}

func TestAddressServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const page = "/rocketmq/nsaddr"
		var w world
		w.answers.Store(page, "\n10.0.0.2:1;ns.test:1\r\nignored")
		w.answers.Store("/elsewhere", "10.9.9.9:1")
		found := w.start(t, map[string]string{"fetchNamesrvAddrByAddressServer": "true", "rmqAddressServerDomain": "127.0.0.1"})
		assert.Equal(t, []string{"10.0.0.2:1", "ns.test:1"}, found)

		var crowd strings.Builder
		for i := range maxServers + 1 {
			crowd.WriteString(strings.Repeat("a", i+1) + ":1;")
		}
		for _, bad := range []string{"", "<html>", "moved", "broken", "hang", crowd.String(), "10.9.9.9:1\n" + strings.Repeat("x", maxAnswer)} {
			w.answers.Store(page, bad)
			assert.Empty(t, w.after(time.Minute), "%.20q", bad)
		}
		w.answers.Store(page, "10.0.0.3:1")
		assert.Equal(t, [][]string{{"10.0.0.3:1"}}, w.after(retryInterval))

		w.Configure([]string{"10.0.0.4:1"})
		assert.Equal(t, [][]string{{"10.0.0.4:1"}}, w.after(time.Hour), "namesrvAddr beats the address server")
	})
}
