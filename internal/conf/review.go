package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Fate is what becomes of a setting.
type Fate string

// The fates. The last two stop a start.
const (
	Honoured  Fate = "honoured"
	NotNeeded Fate = "not needed"
	NoEffect  Fate = "no effect"
	Unknown   Fate = "unknown"
	Refused   Fate = "refused"
	Invalid   Fate = "invalid"
)

// A Setting is one key that a source gives.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"` // as Goddard reads it; *** for a secret
	Where string `json:"where"`
	Fate  Fate   `json:"fate"`
	Why   string `json:"why,omitempty"`
}

// A Review is all that can be said of a broker's settings, good or bad.
type Review struct {
	Report
	// Broker is never nil. With Errors it is not fit to run on.
	Broker *Broker
	Errors []error

	loader *loader
}

// ReviewBroker is LoadBroker for an operator who wants to hear everything.
func ReviewBroker(src Sources) *Review {
	b, l := loadBroker(src)
	_ = l.finish() // which joins l.errs
	return &Review{l.report, b, l.errs, l}
}

// Unreadable returns why the config file could not be opened or is not a broker's, or nil.
func (r *Review) Unreadable() error {
	for _, err := range r.Errors {
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == r.Broker.ConfigFile || errors.Is(err, ErrNotABrokers) {
			return err
		}
	}
	l := r.loader
	fromFile := func(given origin) bool { return strings.HasPrefix(given.where, r.Broker.ConfigFile+":") }
	explained := func(s Setting) bool { return s.Why != "" }
	if len(l.unknownKeys) > 0 && !slices.ContainsFunc(l.unknownKeys, explained) && !slices.ContainsFunc(slices.Collect(maps.Values(l.given)), fromFile) {
		return fmt.Errorf("%s is %w config file: it has none of a broker's keys", r.Broker.ConfigFile, ErrNotABrokers)
	}
	return nil
}

// Settings returns those that were given, in the order of the file's lines.
func (r *Review) Settings() []Setting { return r.loader.settings() }

func (l *loader) settings() []Setting {
	all := []Setting{}
	for name, given := range l.given {
		k := l.keys.find(name)
		s := Setting{Key: name, Value: strings.TrimSpace(given.value), Where: given.where, Fate: Honoured}
		switch {
		case given.bad:
			s.Fate, s.Why = Invalid, k.whyBad(given.value)
		case k.class == honoured:
			s.Value = k.get()
		case k.class == notNeeded:
			s.Fate, s.Why = NotNeeded, k.doc
		case k.asksNothing(bare(given.value)):
			s.Fate, s.Why = NotNeeded, "this value asks for nothing"
		case k.class == guarded:
			s.Fate, s.Why = Refused, "Goddard does not provide "+k.doc
		default:
			s.Fate, s.Why = NoEffect, "Goddard does not provide "+k.doc
		}
		if isSecret(name) {
			s.Value = "***"
		}
		all = append(all, s)
	}
	all = append(all, l.unknownKeys...)
	line := func(s Setting) int {
		n, _ := strconv.Atoi(s.Where[strings.LastIndexByte(s.Where, ':')+1:])
		return n
	}
	slices.SortFunc(all, func(a, b Setting) int { return cmp.Or(cmp.Compare(line(a), line(b)), cmp.Compare(a.Key, b.Key)) })
	return all
}

// A ProxyReview is all that can be said of a proxy's settings, good or bad.
type ProxyReview struct {
	Report
	Settings []Setting
	Errors   []error
}

// ReviewProxy is LoadProxy for an operator who wants to hear everything. It fails only
// if the file cannot be opened.
func ReviewProxy(src ProxySources) (*ProxyReview, error) {
	_, l := loadProxy(src)
	if failed, ok := errors.AsType[*fs.PathError](l.finish()); ok && failed.Path == src.File {
		return nil, failed
	}
	inFile := slices.DeleteFunc(l.settings(), func(s Setting) bool { return s.Where == "-pm" })
	return &ProxyReview{l.report, inFile, l.errs}, nil
}

// isSecret goes by the name, so that it covers keys that Goddard does not read.
func isSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"secret", "password", "credential", "token", "authenticationuser", "exporterheader"},
		func(word string) bool { return strings.Contains(name, word) })
}
