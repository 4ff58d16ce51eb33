// Package conf owns the servers' settings: the readers of their files, the table of
// every key that RocketMQ 4.9 and 5.5 know, and the rules that turn defaults,
// environment, file and flags into the settings of one server.
package conf

import (
	"cmp"
	"slices"
	"strings"
)

//go:generate go test -run TestManualIsCurrent -update

// A class says what Goddard does about a key.
type class int

const (
	honoured    class = iota
	guarded           // any value but a safe one stops the start
	unsupported       // any value but the default draws a warning
	notNeeded         // tunes machinery that Goddard doesn't have
)

// A key is a row of the table.
type key struct {
	name  string
	class class
	value          // zero for unsupported and notNeeded keys
	def   string   // Java's default, unless derived is set
	also  []string // other values that ask for nothing, such as 4.x's default
	// doc is the meaning of an honoured key, and otherwise names the
	// feature that the key belongs to.
	doc string

	safe      string // Goddard's default, where Java's can lose messages
	derived   string // describes a default that depends on the machine or on other keys
	important bool   // printed by -m
	remote    bool   // may be changed over the network
	ours      bool   // Goddard's own, which Java ignores
	// risk reports whether reading ours, where Java read java, could harm a store.
	risk func(ours, java string) bool
}

type table []key

func honour(name string, v value, def, doc string) key {
	return key{name: name, class: honoured, value: v, def: def, doc: doc}
}

func derive(name string, v value, derived, doc string) key {
	return key{name: name, class: honoured, value: v, derived: derived, doc: doc}
}

func guard(name string, v value, def, feature string, also ...string) key {
	return key{name: name, class: guarded, value: v, def: def, doc: feature, also: also}
}

func guardOff(name, feature string) key { return guard(name, boolean(new(bool)), "false", feature) }

func (k key) markImportant() key { k.important = true; return k }
func (k key) remotely() key      { k.remote = true; return k }

func (k key) onlyOurs() key { k.ours, k.doc = true, k.doc+" Only Goddard has this key."; return k }

// safer gives a key another default than Java's.
func (k key) safer(def string) key { k.safe = def; return k }

func (k key) risky(when func(ours, java string) bool) key { k.risk = when; return k }

// unsupportedKeys makes rows from words of the form name=default, or name=default|other.
func unsupportedKeys(feature, words string) table {
	var t table
	for _, word := range strings.Fields(words) {
		name, defaults, _ := strings.Cut(word, "=")
		values := strings.Split(defaults, "|")
		t = append(t, key{name: name, class: unsupported, def: values[0], also: values[1:], doc: feature})
	}
	return t
}

func unneededKeys(what, names string) table {
	var t table
	for _, name := range strings.Fields(names) {
		t = append(t, key{name: name, class: notNeeded, doc: what})
	}
	return t
}

func (k *key) typed() bool { return k.set != nil }

// asksNothing reports whether s leaves a guarded or unsupported key's feature alone.
func (k *key) asksNothing(s string) bool {
	same := func(other string) bool { return strings.EqualFold(s, other) }
	return same(k.def) || slices.ContainsFunc(k.also, same)
}

func (t table) find(name string) *key {
	if i := slices.IndexFunc(t, func(k key) bool { return k.name == name }); i >= 0 {
		return &t[i]
	}
	return nil
}

func (t table) setDefaults() {
	for _, k := range t {
		if k.typed() && k.derived == "" {
			k.set(cmp.Or(k.safe, k.def))
		}
	}
}

// text lists the typed keys that keep accepts, as key=value lines.
func (t table) text(ascii bool, keep func(key) bool) string {
	var s strings.Builder
	for _, k := range t {
		if !k.typed() || k.secret || !keep(k) {
			continue
		}
		v := k.def // a guarded key can hold nothing else
		if k.class != guarded {
			v = k.get()
		}
		s.WriteString(k.name + "=" + escape(v, ascii) + "\n")
	}
	return s.String()
}

func everyKey(key) bool { return true }
