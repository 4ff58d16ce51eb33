package conf

import (
	"math"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

// jvmOptions collects the -D options that a JVM started by RocketMQ's scripts
// would get. The scripts split at white space and heed no quotes; the last wins.
func jvmOptions(getenv func(string) string) map[string]string {
	options := map[string]string{}
	for _, variable := range []string{"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPT", "JAVA_OPT_EXT", "_JAVA_OPTIONS"} {
		for _, word := range strings.Fields(getenv(variable)) {
			if option, ok := strings.CutPrefix(word, "-D"); ok {
				name, s, _ := strings.Cut(option, "=")
				options[name] = s
			}
		}
	}
	return options
}

// lookup returns a -D option, else the variable that stands in for it.
func (l *loader) lookup(option, variable string) (where, s string) {
	if s, ok := l.options[option]; ok {
		return "-D" + option, s
	}
	if variable == "" || l.getenv == nil {
		return "", ""
	}
	return variable, l.getenv(variable)
}

// option sets v from the environment, if it is given there.
func (l *loader) option(v value, option, variable string) {
	if where, s := l.lookup(option, variable); s != "" && !v.set(strings.TrimSpace(s)) {
		l.fail("", "%w", v.describeBad(where, s))
	}
}

// wire returns the settings of the frame format.
func (l *loader) wire() (codec protocol.Codec, maxFrame int) {
	codec, maxFrame = protocol.JSON, 16<<20
	var name string
	l.option(choice(&name, "JSON", "ROCKETMQ"), "rocketmq.serialize.type", "ROCKETMQ_SERIALIZE_TYPE")
	if name == "ROCKETMQ" {
		codec = protocol.Binary
	}
	l.option(number(&maxFrame, 1, " of bytes", 1024, math.MaxInt32), "com.rocketmq.remoting.frameMaxLength", "")
	return codec, maxFrame
}

// programHome returns the parent of the program's directory, or "" inside another program.
func (l *loader) programHome() string {
	program, err := os.Executable()
	if err != nil || l.getenv == nil {
		return ""
	}
	return filepath.Dir(filepath.Dir(program))
}

// UnderHome returns a path under Java's user.home, or "" if there is none.
func UnderHome(getenv func(string) string, elements ...string) string {
	return (&loader{getenv: getenv, options: jvmOptions(getenv)}).underHome(elements...)
}

// underHome follows the JVM, which asks
// the account database, so a changed $HOME doesn't move the store.
func (l *loader) underHome(elements ...string) string {
	home := l.options["user.home"]
	if home == "" {
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	if home == "" && l.getenv != nil {
		home = l.getenv("HOME")
	}
	if home == "" {
		return ""
	}
	return filepath.Join(home, filepath.Join(elements...))
}
