package conf

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The mistakes for which Java has an exit code of its own.
var (
	ErrNamesrvAddr          = errors.New("bad name server address")
	ErrSlaveID              = errors.New("a slave's brokerId must be above 0")
	ErrControllerAndDLedger = errors.New("enableControllerMode and enableDLegerCommitLog cannot both be true")
)

// maxFileSize is some fifty times a file that holds every key.
const maxFileSize = 1 << 20

// maxUnknownNotes keeps the wrong file from costing a page of warnings, each with
// a search for the nearest key.
const maxUnknownNotes = 40

// Sources are where settings come from, weakest first. Each may be left out.
type Sources struct {
	Getenv func(string) string
	// ProxyNamesrvAddr is for a broker: the name servers of the proxy that it is started with.
	ProxyNamesrvAddr []string

	File        string
	NamesrvAddr string // the -n flag
	Settings    map[string]string
}

// A Report is what an operator should hear about settings that were accepted.
type Report struct {
	Notes []Note
	Risks []Risk
	// Safer has the defaults in force that are safer than Java's.
	Safer []SaferDefault
}

// A Note is one remark. Where is a file and line, a variable, or empty.
type Note struct {
	Level slog.Level
	Where string
	Text  string
}

// A loader applies sources to a table, and collects every mistake so that one
// run shows them all.
type loader struct {
	keys        table
	getenv      func(string) string // nil when the environment is not to be read
	options     map[string]string   // the JVM's -D options
	given       map[string]origin   // each key's last setting
	java        javaView
	unknownKeys []Setting // the first unknown keys
	report      Report
	errs        []error

	tlsChoices tlsChoices

	forBroker bool // which must not start on another server's file
}

type origin struct {
	where, value string
	bad          bool
}

func newLoader(keys table, src Sources) *loader {
	keys.setDefaults()
	l := &loader{keys: keys, getenv: src.Getenv, given: map[string]origin{}}
	if src.Getenv != nil {
		l.options = jvmOptions(src.Getenv)
		l.checkTimeZone()
		if k := keys.find("namesrvAddr"); k != nil {
			if where, s := l.lookup("rocketmq.namesrv.addr", "NAMESRV_ADDR"); s != "" {
				l.apply(where, k.name, s)
			}
		}
	}
	return l
}

func (l *loader) where(name string) string { return l.given[name].where }

func (l *loader) note(level slog.Level, where, format string, args ...any) {
	l.report.Notes = append(l.report.Notes, Note{level, where, fmt.Sprintf(format, args...)})
}

func (l *loader) fail(where, format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if where != "" {
		err = fmt.Errorf("%s: %w", where, err)
	}
	l.errs = append(l.errs, err)
}

func (l *loader) refuse(where, name, s, feature string) {
	l.fail(where, "%s=%s asks for %s, which Goddard does not provide; remove the setting to run without it", name, quote(s), feature)
}

func (v value) describeBad(name, s string) error {
	err := fmt.Errorf("%s=%s: %s", name, quote(s), v.whyBad(s))
	// A value that is not text would be unreadable.
	if v.secret || !validText(v.clean(s)) {
		err = fmt.Errorf("%s: %s", name, v.whyBad(s))
	}
	if v.invalid != nil {
		return fmt.Errorf("%w: %w", v.invalid, err)
	}
	return err
}

func (v value) whyBad(s string) string {
	if !validText(v.clean(s)) {
		return invalidText
	}
	return "expected " + v.form
}

// quote makes someone's text safe and short for a message.
func quote(s string) string {
	if s != "" && len(s) <= 200 && madeOf(s, "._-:;/,%[]") {
		return s
	}
	return fmt.Sprintf("%.200q", s)
}

// apply sets a key that is in the table. It leaves complaints to finish,
// since a stronger source may replace it.
func (l *loader) apply(where, name, s string) {
	k := l.keys.find(name)
	l.given[name] = origin{where, s, k.typed() && !k.set(k.clean(s))}
}

func (l *loader) unknown(name string) string {
	if near := l.keys.nearest(name); near != "" {
		return fmt.Sprintf("unknown key %s (did you mean %s?)", quote(name), near)
	}
	return "unknown key " + quote(name)
}

// noteUnknownKey reports a key in the file that is not in the table.
func (l *loader) noteUnknownKey(where, name string) {
	fate, why := l.keys.explain(name, append(allServers(), serverKeys{aProxy, new(Proxy).keys()}))
	l.unknownKeys = append(l.unknownKeys, Setting{Key: name, Where: where, Fate: fate, Why: why}) // its value may be a secret
	if fate == Unknown {
		l.note(slog.LevelWarn, where, "%s has no effect", l.unknown(name))
	} else {
		l.note(slog.LevelWarn, where, "%s has no effect: %s", name, why)
	}
}

func (l *loader) applyMap(settings map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if l.keys.find(name) == nil {
			l.fail("", "%s", l.unknown(name))
			continue
		}
		l.apply("settings", name, settings[name])
	}
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over %d bytes, too large for a config file", path, maxFileSize)
	}
	return data, err
}

func (l *loader) applyFile(path string) {
	if path == "" {
		return
	}
	data, err := readFile(path)
	if err != nil {
		l.fail("", "read the config file: %w", err)
		return
	}
	entries, err := parse(data)
	if err != nil {
		l.fail(path, "%w", err)
		return
	}
	if e, found := findBinary(entries); found {
		l.fail(place(path, e), "%w", errBinary)
		return
	}
	if l.forBroker {
		if err := refuseOtherServersFile(path, entries); err != nil {
			l.fail("", "%w", err)
			return
		}
	}
	l.java = newJavaView(l.keys, data)
	inFile := l.applyEntries(path, entries)
	for i := range l.keys {
		k := &l.keys[i]
		if e, ok := inFile[k.name]; ok && k.typed() && !k.secret && !l.given[k.name].bad {
			l.compareWithJava(l.java, k, e.value)
		}
	}
}

// applyEntries applies the settings of a file, and returns the one that counts for each key.
func (l *loader) applyEntries(path string, entries []entry) map[string]entry {
	inFile, unknown := map[string]entry{}, 0
	for _, e := range entries {
		where := place(path, e)
		if l.keys.find(e.key) == nil {
			unknown++
			if unknown <= maxUnknownNotes {
				l.noteUnknownKey(where, e.key)
			}
			continue
		}
		if earlier, ok := inFile[e.key]; ok && strings.TrimSpace(earlier.value) != strings.TrimSpace(e.value) {
			l.note(slog.LevelWarn, where, "%s is also set on line %d; the last one counts", e.key, earlier.first)
		}
		inFile[e.key] = e
	}
	if unknown > maxUnknownNotes {
		l.note(slog.LevelWarn, path, "%d more unknown keys have no effect; is this the right file?", unknown-maxUnknownNotes)
	}
	// Only a key's last line is applied, so that an earlier one leaves no trace.
	for i := range l.keys {
		k := &l.keys[i]
		e, ok := inFile[k.name]
		if !ok {
			continue
		}
		if k.typed() && !validText(k.clean(e.value)) {
			l.given[k.name] = origin{where: place(path, e), value: e.value, bad: true}
			continue
		}
		l.apply(place(path, e), k.name, e.value)
	}
	return inFile
}

// finish judges the last value given to each key.
func (l *loader) finish() error {
	var unneeded []string
	for i := range l.keys {
		k := &l.keys[i]
		given, ok := l.given[k.name]
		switch {
		case !ok:
		case k.class == notNeeded:
			unneeded = append(unneeded, k.name)
		case k.class == unsupported:
			if s := bare(given.value); !k.asksNothing(s) {
				l.note(slog.LevelWarn, given.where, "%s has no effect: Goddard does not provide %s", k.name, k.doc)
			}
		case given.bad:
			l.fail(given.where, "%w", k.describeBad(k.name, strings.TrimSpace(given.value)))
		case k.class == guarded && !k.asksNothing(k.get()):
			l.refuse(given.where, k.name, k.get(), k.doc)
		}
	}
	if len(unneeded) > 0 {
		const most = 20 // a file that Java rewrote holds hundreds
		names := strings.Join(unneeded[:min(most, len(unneeded))], ", ")
		if len(unneeded) > most {
			names += fmt.Sprintf(" and %d more", len(unneeded)-most)
		}
		l.note(slog.LevelInfo, "", "accepted, but not needed by Goddard: %s", names)
	}
	return errors.Join(l.errs...)
}

func place(path string, e entry) string { return path + ":" + strconv.Itoa(e.first) }
