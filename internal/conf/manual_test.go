package conf

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write docs/configuration.md")

func TestManualIsCurrent(t *testing.T) {
	const path = "../../docs/configuration.md"
	manual, err := template.ParseFiles("testdata/configuration.md.tmpl")
	require.NoError(t, err)
	var want strings.Builder
	require.NoError(t, manual.Execute(&want, map[string]map[string]string{
		"Broker": sections(new(Broker).keys()), "Namesrv": sections(new(Namesrv).keys()),
		"Controller": sections(new(Controller).keys()), "Proxy": sections(new(Proxy).keys()),
	}))
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want.String()), 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want.String(), strings.ReplaceAll(string(got), "\r\n", "\n"), "run `go generate ./internal/conf`")
}

// sections renders a table as Markdown, one piece for each class.
func sections(keys table) map[string]string {
	return map[string]string{
		"Honoured":    meanings(keys, honoured),
		"Guarded":     byFeature(keys, guarded, "| Feature | Keys, with the value that is accepted |"),
		"Unsupported": byFeature(keys, unsupported, "| Feature | Keys, with their defaults |"),
		"NotNeeded":   byFeature(keys, notNeeded, "| Subject | Keys |"),
	}
}

func meanings(keys table, c class) string {
	rows := "| Key | Default | Meaning |\n|---|---|---|"
	for _, k := range keys {
		if k.class != c {
			continue
		}
		def, doc := k.derived, k.doc
		switch {
		case k.safe != "":
			def = "`" + k.safe + "` (Java's is `" + k.def + "`)"
		case k.def != "":
			def = "`" + k.def + "`"
		case def == "":
			def = "none"
		}
		if k.remote {
			doc += " †"
		}
		rows += fmt.Sprintf("\n| `%s` | %s | %s |", k.name, def, doc)
	}
	return rows
}

func byFeature(keys table, c class, heading string) string {
	var features []string
	names := map[string][]string{}
	for _, k := range keys {
		if k.class != c {
			continue
		}
		if !slices.Contains(features, k.doc) {
			features = append(features, k.doc)
		}
		name := k.name
		if c != notNeeded {
			name += "=" + k.def
		}
		names[k.doc] = append(names[k.doc], "`"+name+"`")
	}
	rows := heading + "\n|---|---|"
	for _, feature := range features {
		rows += fmt.Sprintf("\n| %s | %s |", strings.ToUpper(feature[:1])+feature[1:], strings.Join(names[feature], " "))
	}
	return rows
}
