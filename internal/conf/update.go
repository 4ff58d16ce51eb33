package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ErrForbidden marks an update that names a key which may not be changed remotely.
var ErrForbidden = errors.New("cannot be changed remotely")

// maxUpdateSize is several times a text that sets every key that may be changed.
const maxUpdateSize = 16 << 10

func blackListKey(p *[]string, def string) key {
	isName := func(s string) bool { return madeOf(s, "._-") }
	return honour("configBlackList", list(p, "keys separated by ';'", isName), def,
		"Keys that may not be changed remotely, even though they are marked †.")
}

// A Change is an update that has been checked. It holds our spelling of each
// value, never the peer's text.
type Change []entry

func (c Change) String() string {
	settings := make([]string, len(c))
	for i, e := range c {
		settings[i] = e.key + "=" + e.value
	}
	return strings.Join(settings, ", ")
}

// update applies properties to a table. After an error its fields are rubbish.
func (t table) update(properties []byte, blackList []string) (Change, error) {
	if len(properties) > maxUpdateSize {
		return nil, fmt.Errorf("the update is over %d bytes", maxUpdateSize)
	}
	entries, err := parse(properties)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if why := t.whyFixed(e.key, blackList); why != "" {
			return nil, fmt.Errorf("%s %w: %s", quote(e.key), ErrForbidden, why)
		}
	}
	var change Change
	for _, e := range entries {
		k := t.find(e.key)
		s := k.clean(e.value)
		if strings.ContainsAny(e.value, "\r\n") || strings.ContainsFunc(s, unicode.IsControl) || (s == "" && !k.free) || !validText(s) || !k.set(s) {
			return nil, k.describeBad(k.name, e.value)
		}
		e.value = k.get()
		change = append(slices.DeleteFunc(change, func(earlier entry) bool { return earlier.key == e.key }), e)
	}
	return change, nil
}

// whyFixed returns "" for a key that may be changed remotely.
func (t table) whyFixed(name string, blackList []string) string {
	switch k := t.find(name); {
	case k == nil:
		if near := t.nearest(name); near != "" {
			return fmt.Sprintf("there is no such key (did you mean %s?)", near)
		}
		return "there is no such key"
	case slices.Contains(blackList, name):
		return "configBlackList names it"
	case k.remote:
		return ""
	case k.class == notNeeded:
		return "Goddard does not need it"
	case k.class == unsupported, k.class == guarded:
		return "Goddard does not provide " + k.doc
	}
	return "set it in the config file and restart"
}

// Update returns a copy of n changed by properties, once the change is safely in
// the file at ConfigStorePath. It takes all of the text or none. If the file is
// read-only, it returns both the copy and ErrReadOnly. n is not changed, and
// callers must make one update at a time.
func (n *Namesrv) Update(properties []byte) (*Namesrv, error) {
	next := *n
	return updateAndSave(&next, next.keys(), properties, n.ConfigBlackList, n.ConfigStorePath)
}

// updateAndSave changes next, whose table is keys, and then the file at path.
func updateAndSave[T any](next *T, keys table, properties []byte, blackList []string, path string) (*T, error) {
	change, err := keys.update(properties, blackList)
	if err != nil {
		return nil, err
	}
	if len(change) > 0 && path == "" {
		return nil, errors.New("save the change: configStorePath is not set")
	}
	err = change.Save(path)
	if err != nil && !errors.Is(err, ErrReadOnly) {
		return nil, fmt.Errorf("save the change: %w", err)
	}
	return next, err
}

// Changed returns a copy of b changed by all of properties, and saves nothing.
func (b *Broker) Changed(properties []byte) (*Broker, Change, error) {
	next := *b
	change, err := next.keys().update(properties, b.ConfigBlackList)
	switch {
	case err != nil:
		return nil, nil, err
	case next.ListenPort != b.ListenPort && next.ListenPort < 3: // the next start would fail, or pick a port
		return nil, nil, fmt.Errorf("listenPort=%d: expected a whole number from 3 to 65535", next.ListenPort)
	case len(next.NamesrvAddr) == 0 && len(b.NamesrvAddr) > 0:
		return nil, nil, errors.New("namesrvAddr: expected at least one name server")
	}
	return &next, change, nil
}
