package launch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellings(t *testing.T) {
	for _, line := range []string{
		"-p -c a=b", "-pc a=b", "-p -ca=b", "-p -c=a=b", "--configFile a=b --printConfigItem", "--configFile=a=b -p",
		"-configFile a=b -print", "--conf a=b --p", `-p -c "a=b"`, "-p -c a=b -c other", "-p stray -c a=b -- -h",
	} {
		f, err := parseFlags(commonOptions(), strings.Fields(line))
		require.NoError(t, err, line)
		assert.Equal(t, map[string]string{"c": "a=b", "p": ""}, f.values, line)
	}
}

func TestBadFlags(t *testing.T) {
	options := append(commonOptions(), option{"m", "printImportantConfig", "", ""})
	for line, want := range map[string]string{
		"-x": `unknown option "-x"`, "-px": "unknown option", "--print": "unknown option", "--help=1": "unknown option", "--=": "unknown option",
		"-c": "-c must be followed by FILE", "-c -p": "-c must be followed by FILE",
	} {
		_, err := parseFlags(options, strings.Fields(line))
		assert.ErrorContains(t, err, want, line)
	}
}

func FuzzFlags(f *testing.F) {
	f.Add(`-pc "a" --conf=b -- c`)
	f.Fuzz(func(t *testing.T, line string) {
		flags, _ := parseFlags(commonOptions(), strings.Split(line, " "))
		for short, value := range flags.values {
			require.Contains(t, "cphV", short)
			require.Contains(t, line, value)
		}
	})
}
