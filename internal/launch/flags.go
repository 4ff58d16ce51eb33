package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An option is a flag as Java's Commons CLI takes it. No Go library accepts all
// of its spellings, which users' scripts rely on: -c FILE, -cFILE, -c=FILE,
// -pc FILE, and the long name or any clear prefix of it after one dash or two.
type option struct {
	short string // one letter, two in the proxy's flags, or none
	long  string
	value string // its name in the help, or "" for a switch
	help  string
}

// name is the option's key among the flags.
func (o option) name() string { return cmp.Or(o.short, o.long) }

func commonOptions() []option {
	return []option{
		{"c", "configFile", "FILE", "read settings from this .properties file"},
		{"p", "printConfigItem", "", "print the effective settings and exit"},
		{"V", "version", "", "print the version and exit"},
		{"h", "help", "", "print this help and exit"},
	}
}

type flags struct {
	values  map[string]string
	ignored []string // what Java passes over in silence
}

func (f flags) has(name string) bool {
	_, ok := f.values[name]
	return ok
}

func parseFlags(options []option, args []string) (flags, error) {
	f := flags{values: map[string]string{}}
	for ; len(args) > 0; args = args[1:] {
		arg := args[0]
		switch {
		case arg == "--":
			f.ignored = append(f.ignored, args[1:]...)
			return f, nil
		case len(arg) < 2 || arg[0] != '-':
			f.ignored = append(f.ignored, arg)
			continue
		}
		named, value, attached := splitFlag(options, arg)
		if named == nil && strings.HasPrefix(arg, "-D") {
			return f, fmt.Errorf("unknown option %q: as on Java, put it in JAVA_OPT_EXT", arg)
		}
		if named == nil {
			return f, fmt.Errorf("unknown option %q", arg)
		}
		for _, o := range named {
			if o.value == "" {
				f.values[o.name()] = ""
				continue
			}
			if !attached {
				if len(args) < 2 || isFlag(options, args[1]) {
					return f, fmt.Errorf("-%s must be followed by %s", o.short, o.value)
				}
				args = args[1:]
				value = args[0]
			}
			if f.has(o.short) { // the first counts
				f.ignored = append(f.ignored, fmt.Sprintf("-%s %s", o.short, value))
			} else {
				f.values[o.short] = unquote(value)
			}
		}
	}
	return f, nil
}

func isFlag(options []option, arg string) bool {
	if len(arg) < 2 || arg[0] != '-' {
		return false
	}
	named, _, _ := splitFlag(options, arg)
	return named != nil
}

// splitFlag returns the options that arg names, or nil. Only the last can take
// a value, which arg may hold.
func splitFlag(options []option, arg string) (named []option, value string, attached bool) {
	text, long := strings.CutPrefix(arg[1:], "-")
	name, value, attached := strings.Cut(text, "=")
	if i := slices.IndexFunc(options, func(o option) bool { return o.short == name }); i >= 0 && len(name) > 1 {
		return options[i : i+1], value, attached
	}
	if long || len(name) > 1 {
		for _, o := range options {
			if name != "" && strings.HasPrefix(o.long, name) {
				named = append(named, o)
			}
		}
		if len(named) == 1 && (!attached || named[0].value != "") {
			return named, value, attached
		}
		if long || named != nil {
			return nil, "", false
		}
	}
	for i := range len(text) {
		for _, o := range options {
			if o.short == text[i:i+1] {
				named = append(named, o)
			}
		}
		if len(named) <= i {
			return nil, "", false
		}
		if rest := text[i+1:]; named[i].value != "" {
			return named, strings.TrimPrefix(rest, "="), rest != ""
		}
	}
	return named, "", false
}

// unquote drops the quotes that a service file or a second shell left on a value.
func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' && strings.IndexByte(s[1:], '"') == len(s)-2 {
		return s[1 : len(s)-1]
	}
	return s
}

func usage(name string, options []option) string {
	var line, list strings.Builder
	for _, o := range options {
		brief, full := "--"+o.long, "    --"+o.long
		if o.short != "" {
			brief, full = "-"+o.short, "-"+o.short+", --"+o.long
		}
		fmt.Fprintf(&line, " [%s]", strings.TrimSpace(brief+" "+o.value))
		fmt.Fprintf(&list, "  %-30s%s\n", full+" "+o.value, o.help)
	}
	return "usage: " + name + line.String() + "\n\n" + list.String() + "\ndocs/configuration.md lists the keys and the environment.\n"
}
