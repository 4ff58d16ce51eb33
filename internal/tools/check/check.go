// Package check says whether Goddard can take a broker's place, and whether Java
// could take it back. It only reads, so that broker may be running.
package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Options say what to check.
type Options struct {
	// Sources are those that mqbroker would be started with.
	Sources conf.Sources
	// ProxyFile is a proxy's config file, or empty. With a broker's file or address, the
	// proxy is taken to be inside that broker. Without either, only the proxy is checked.
	ProxyFile string
	// Broker is the address of the broker to compare settings with, or empty.
	Broker      string
	Credentials *acl.Credentials
	Meter       *inspect.Meter
	// Accounts, unless nil, checks the files of ACL 1.0, which the broker's own packages read.
	Accounts func(*conf.Broker) error
	// Space, unless nil, stands in for the measuring of a disk.
	Space func(dir string) (vfs.Space, error)
}

// A Result is the answer. Its lists are never nil.
type Result struct {
	// Ready says that there are no blockers.
	Ready    bool      `json:"ready"`
	Blockers []Blocker `json:"blockers"`
	Warnings []string  `json:"warnings"`

	Settings []conf.Setting `json:"settings"`
	// ProxySettings is nil unless a proxy's file was checked.
	ProxySettings []conf.Setting `json:"proxySettings,omitzero"`
	// SaferDefaults are those that the settings leave in force.
	SaferDefaults []conf.SaferDefault `json:"saferDefaults"`
	// Java is nil if there is no Java broker, and no store of Java's, to compare with.
	Java *Comparison `json:"java"`
	// Store and Downgrade are nil if there is no store.
	Store     *Store     `json:"store"`
	Downgrade *Downgrade `json:"wayBack"`

	proxyAlone bool
}

// A Blocker is a reason not to go ahead.
type Blocker struct {
	// Kind is settings, damage, variant, users, lockout or disk, or a [conf.Harm].
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// A Comparison is of Goddard's effective settings with Java's.
type Comparison struct {
	// Address is empty if they are only those that Java would read in the file.
	Address     string            `json:"address,omitempty"`
	Major       int               `json:"major"`
	Differences []conf.Difference `json:"differences"`
}

// Downgrade says which Java can serve the store.
type Downgrade struct {
	downgrade.Report
	// ReadableBy4 says that 4.x could serve all that it holds. 5.x always can.
	ReadableBy4 bool `json:"readableBy4"`
}

type checker struct {
	Options
	Result
	review *conf.Review
	// wire dials as the broker would, with TLS if it is set up for that.
	wire remoting.Config
}

// Run makes the check. What blocks the move is no error.
func Run(ctx context.Context, opts Options) (*Result, error) {
	c := &checker{Options: opts, Result: Result{
		Blockers: []Blocker{}, Warnings: []string{}, Settings: []conf.Setting{}, SaferDefaults: []conf.SaferDefault{},
		proxyAlone: opts.ProxyFile != "" && opts.Sources.File == "" && opts.Broker == "",
	}}
	if !c.proxyAlone {
		if err := c.checkBroker(ctx); err != nil {
			return nil, err
		}
	}
	if c.ProxyFile != "" {
		if err := c.checkProxy(); err != nil {
			return nil, err
		}
	}
	c.Ready = len(c.Blockers) == 0
	return &c.Result, nil
}

func (c *checker) checkBroker(ctx context.Context) error {
	c.review = conf.ReviewBroker(c.Sources)
	if err := c.review.Unreadable(); err != nil {
		return err
	}
	c.checkSettings()
	c.checkDefaults()
	c.checkGroup()
	if c.Broker != "" {
		java, err := c.askBroker(ctx)
		if err != nil {
			return fmt.Errorf("ask the broker at %s for its settings: %w", c.Broker, err)
		}
		c.compare(java)
	}
	return c.checkStore(ctx)
}

func (c *checker) checkProxy() error {
	sources := conf.ProxySources{Sources: c.Sources}
	sources.File = c.ProxyFile
	if !c.proxyAlone {
		sources.Mode = string(conf.LocalMode)
	}
	review, err := conf.ReviewProxy(sources)
	if err != nil {
		return err
	}
	c.ProxySettings = review.Settings
	c.record(review.Errors, review.Notes)
	return nil
}

// record keeps what the loading of settings showed.
func (c *checker) record(errs []error, notes []conf.Note) {
	for _, err := range errs {
		c.block("settings", "%v", err)
	}
	for _, note := range notes {
		if note.Level >= slog.LevelWarn {
			c.warn("%s", strings.TrimPrefix(note.Where+": "+note.Text, ": "))
		}
	}
}

func (c *checker) block(kind, format string, args ...any) {
	c.Blockers = append(c.Blockers, Blocker{kind, fmt.Sprintf(format, args...)})
}

func (c *checker) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *checker) checkSettings() {
	c.Settings = c.review.Settings()
	c.record(c.review.Errors, c.review.Notes)
	b := c.review.Broker
	if err := c.review.CheckJavaStore(b, store.LastOpenedByGoddard); err != nil {
		c.block("settings", "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if c.Accounts != nil {
		if err := c.Accounts(b); err != nil {
			c.block("users", "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	if err := b.Secure(&c.wire); err != nil {
		c.block("settings", "%v", err)
	}
	if dirs, _ := b.CommitLogDirs(); slices.ContainsFunc(slices.Concat(dirs, b.DLedger.DataDirs(), []string{b.StorePathRootDir}), func(dir string) bool { return !filepath.IsAbs(dir) }) {
		c.warn("a path of the store is relative, so Goddard must be started in the directory that Java was")
	}
}

func (c *checker) askBroker(ctx context.Context) (conf.JavaSettings, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := remoting.NewClient(c.wire, nil)
	defer client.Close() //nolint:errcheck // only read
	request := protocol.NewRequest(protocol.GetBrokerConfig, nil, nil)
	if c.Credentials != nil {
		c.Credentials.Sign(request)
	}
	reply, err := client.Call(ctx, c.Broker, request)
	switch {
	case err != nil:
		return conf.JavaSettings{}, err
	case reply.Code == protocol.RequestCodeNotSupported:
		return conf.JavaSettings{}, errors.New("that is no broker: give a broker's address, not a name server's")
	case reply.Code != protocol.Success:
		return conf.JavaSettings{}, fmt.Errorf("%w; if it checks access, give an administrator's --access-key", reply.Err())
	}
	java := conf.ParseJavaSettings(reply.Body, reply.Version)
	if java.Values["storePathRootDir"] == "" {
		return java, errors.New("its answer does not say where its store is")
	}
	return java, nil
}

func (c *checker) compare(java conf.JavaSettings) {
	c.Java = &Comparison{c.Broker, java.Major, slices.DeleteFunc(c.review.Compare(java), c.electionDecides)}
	for _, d := range c.Java.Differences {
		if d.Harm == "" {
			continue
		}
		text := fmt.Sprintf("%s would be %q, and is %q on Java: %s", d.Key, d.Ours, d.Java, consequence(d.Harm))
		if d.Advice != "" {
			text += ". " + d.Advice
		}
		c.block(string(d.Harm), "%s", text)
	}
}

func consequence(harm conf.Harm) string {
	switch harm {
	case conf.OtherStore:
		return "Goddard would not open the same store"
	case conf.LessRetention:
		return "retention would shrink"
	case conf.OtherAcks:
		return "the rules for acknowledging would change"
	case conf.OtherAccess:
		return "the rules for access would change"
	case conf.LostFeature:
		return "the broker would lose a feature that it uses"
	}
	return "clients would see another broker"
}
