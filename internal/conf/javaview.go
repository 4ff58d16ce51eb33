package conf

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
)

// A Risk is a line that Java read otherwise, where Goddard's reading changes
// identity, a path or a file size, or shortens retention. It matters only on a
// store that this version of Java wrote.
type Risk struct {
	Where, Key string
	Ours, Java string
	Major      int    // the RocketMQ version that reads it so: 4 or 5
	JavaRoot   string // the store that this version would have used
}

func (r Risk) String() string {
	return fmt.Sprintf("%s: Goddard reads %s=%s, but Java ran on %s", r.Where, r.Key, quote(r.Ours), quote(r.Java))
}

// A javaView is a config file as Java sees it.
type javaView struct {
	keys   table
	before map[string]string // each typed key's value without the file
	lines  map[string]string // nil if Java can't read the file at all
}

// newJavaView must be called before the file is applied to keys.
func newJavaView(keys table, data []byte) javaView {
	v := javaView{keys: keys, before: map[string]string{}}
	for _, k := range keys {
		if k.safe != "" {
			v.before[k.name] = k.def
		} else if k.typed() {
			v.before[k.name] = k.get()
		}
	}
	if entries, err := parseJVM(data); err == nil {
		v.lines = map[string]string{}
		for _, e := range entries {
			v.lines[e.key] = e.value
		}
	}
	return v
}

// reading returns the value that a major version of Java runs on. Java ignores
// a number or an enumeration that it can't parse, takes any boolean but "true"
// for false, and trims only strings, and those only since 5.0.
func (v javaView) reading(k *key, major int) string {
	s, ok := v.lines[k.name]
	if !ok {
		return v.before[k.name]
	}
	switch k.java {
	case javaBool:
		return strconv.FormatBool(strings.EqualFold(s, "true"))
	case javaInt, javaLong:
		n, err := strconv.ParseInt(s, 10, 64)
		if err != nil {
			return v.before[k.name]
		}
		return strconv.FormatInt(n, 10)
	}
	if major >= 5 {
		s = strings.TrimFunc(s, func(r rune) bool { return r <= ' ' })
	}
	if k.choices != nil && !slices.Contains(k.choices, s) {
		return v.before[k.name]
	}
	return s
}

func (v javaView) root(major int) string {
	if k := v.keys.find("storePathRootDir"); k != nil {
		return v.reading(k, major)
	}
	return ""
}

// compareWithJava reports where Java would have made something else of the line
// that has just set k to raw.
func (l *loader) compareWithJava(v javaView, k *key, raw string) {
	where, ours := l.where(k.name), k.clean(raw)
	if k.free && (strings.Contains(ours, " #") || strings.Contains(ours, "\t#") || strings.ContainsAny(ours, `"`) || unquoted(ours) != ours) {
		l.note(slog.LevelWarn, where, "%s is %s: quotes and comments are part of a text value, as on Java", k.name, quote(ours))
	}
	if v.lines == nil {
		return
	}
	switch {
	case k.java == javaInt || k.java == javaLong:
		ours = strconv.FormatInt(decimal(ours), 10)
	case k.java == javaBool || k.choices != nil:
		ours = k.get()
	}
	var differences []string
	for _, major := range []int{4, 5} {
		java := v.reading(k, major)
		if java == "" && ours != "" && k.name == "storePathCommitLog" {
			java = commitLogPath(v.root(major), "")
		}
		if java == ours {
			continue
		}
		differences = append(differences, fmt.Sprintf("Java %d.x would have run on %s", major, quote(java)))
		if major == 5 && java == v.reading(k, 4) {
			differences = []string{"Java would have run on " + quote(java)}
		}
		if k.risk != nil && k.risk(ours, java) {
			l.report.Risks = append(l.report.Risks, Risk{where, k.name, ours, java, major, v.root(major)})
		}
	}
	if differences == nil && !k.free && k.clean(raw) != withoutComment(raw) {
		differences = []string{"Java would have run on " + quote(ours) + " only by chance, as it cannot read " + withoutComment(raw)}
	}
	if differences != nil {
		l.note(slog.LevelWarn, where, "%s is read as %s; %s", k.name, quote(ours), strings.Join(differences, " and "))
	}
}
