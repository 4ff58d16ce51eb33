//go:build conformance

package conf

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

const (
	netty          = "remoting.netty.NettyServerConfig,remoting.netty.NettyClientConfig"
	brokerClasses  = netty + ",common.BrokerConfig,store.config.MessageStoreConfig"
	namesrvClasses = netty + ",common.namesrv.NamesrvConfig"
)

// askJava runs testdata/Settings.java with home as user.home, and returns its tables.
func askJava(t *testing.T, version, home, classes string, files ...string) map[string]map[string]string {
	t.Helper()
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return askRelease(t, release, home, classes, files...)
}

func askRelease(t *testing.T, release oracle.Release, home, classes string, files ...string) map[string]map[string]string {
	t.Helper()
	program, err := filepath.Abs("testdata/Settings.java")
	require.NoError(t, err)
	java := oracle.Java{Release: release, Options: oracle.QuickStart()}
	out, err := oracle.Output(t.Context(), java.Main(oracle.Node{Dir: home}, program, append([]string{classes}, files...)...))
	require.NoError(t, err, out)
	tables := map[string]map[string]string{}
	for line := range strings.Lines(out) {
		words := strings.Split(strings.TrimSpace(line), ",")
		if len(words) != 4 || words[0] != "row" {
			continue
		}
		for i, word := range words[1:] {
			text, err := hex.DecodeString(word)
			require.NoError(t, err)
			words[i] = string(text)
		}
		if tables[words[0]] == nil {
			tables[words[0]] = map[string]string{}
		}
		tables[words[0]][words[1]] = words[2]
	}
	require.NotEmpty(t, tables["setters"], out)
	return tables
}

func TestKeysAndDefaultsAreJavas(t *testing.T) {
	home := t.TempDir()
	src := Sources{Getenv: environment("JAVA_OPT=-Duser.home=" + home)}
	b, _, err := LoadBroker(src)
	require.NoError(t, err)
	n, _, err := LoadNamesrv(src)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		keys              table
		classes, moreFor5 string
	}{
		"broker":  {b.keys(), brokerClasses, "auth.config.AuthConfig,"},
		"namesrv": {n.keys(), namesrvClasses, "common.ControllerConfig,common.JraftConfig,"},
	} {
		t.Run(name, func(t *testing.T) {
			java4 := askJava(t, oracle.Reference4, home, c.classes)
			java5 := askJava(t, oracle.Reference5, home, c.moreFor5+c.classes)
			for _, java := range []map[string]map[string]string{java4, java5} {
				// A file that Java rewrites holds fields that have no setter.
				for _, key := range slices.Concat(slices.Collect(maps.Keys(java["setters"])), slices.Collect(maps.Keys(java["defaults"]))) {
					assert.NotNil(t, c.keys.find(key), "%s is not classified", key)
				}
				for _, k := range c.keys {
					if def, ok := java["defaults"][k.name]; ok && (k.class == guarded || k.class == unsupported) {
						assert.True(t, k.asksNothing(def), "Java's default %s=%s draws a complaint", k.name, def)
					}
				}
			}
			// 5.x renamed this one. Goddard takes either name.
			for _, part := range []string{"setters", "defaults"} {
				java5[part]["haSlaveFallbehindMax"], java5[part]["haMaxGapNotInSync"] = java4[part]["haSlaveFallbehindMax"], java4[part]["haSlaveFallbehindMax"]
			}
			// This one has several setters, which reflection lists in no fixed order.
			java5["setters"]["metricsExporterType"] = "String"
			for _, k := range c.keys {
				// Java reads the address server's keys without a setter.
				if !k.typed() || k.ours || strings.HasPrefix(k.name, "rmqAddressServer") {
					continue
				}
				assert.Equal(t, string(k.java), java5["setters"][k.name], "the type of %s", k.name)
				switch k.name {
				case "listenPort", "haListenPort", "storePathCommitLog", "rocketmqHome", "storePathEpochFile", "storePathBrokerIdentity":
					// Set while Java starts. The tests of the programs compare them.
				default:
					ours := k.get()
					if k.class == guarded || k.safe != "" {
						ours = k.def
					}
					assert.Equal(t, java5["defaults"][k.name], ours, "the default of %s", k.name)
				}
			}
		})
	}
}

func TestProxyKeysAndDefaultsAreJavas(t *testing.T) {
	grpc, err := oracle.ResolveGRPC(t.Context())
	require.NoError(t, err)
	java := askRelease(t, grpc.Proxy, t.TempDir(), "auth.config.AuthConfig,proxy.config.ProxyConfig")
	keys := DefaultProxy().keys()
	for name := range java["setters"] {
		assert.NotNil(t, keys.find(name), "%s is not classified", name)
	}
	java["setters"]["metricsExporterType"], java["setters"]["grpcServerPort"] = "String", "int" // overloaded, and an Integer
	for _, k := range keys {
		def := java["defaults"][k.name]
		switch {
		case k.ours:
			assert.NotContains(t, java["setters"], k.name)
		case k.class == guarded, k.class == unsupported:
			assert.True(t, def == "" || k.asksNothing(def), "Java's default %s=%s draws a complaint", k.name, def)
		case k.class == honoured:
			assert.Equal(t, string(k.java), java["setters"][k.name], "the type of %s", k.name)
			if k.derived == "" {
				assert.Equal(t, def, k.def, "the default of %s", k.name)
			}
		}
	}
}

func TestWeKnowWhatJavaWouldRead(t *testing.T) {
	texts := []string{
		"brokerName=节点\nbrokerClusterName=east # one\nstorePathRootDir=/data \nstorePathCommitLog=/log\t\ndeleteWhen=03 ",
		"traceOn=TRUE\nforceRegister=true \ncompressedRegister=true#\nflushDiskType= SYNC_FLUSH\nmaxMessageSize=+0100\nbrokerId=0 ",
		"mappedFileSizeCommitLog=4096 \nchannelExpiredTimeout=9000000000\nmaxIndexNum=1\\\r\n  00\nbrokerRole=async_master",
	}
	for _, form := range savedForms() {
		texts = append(texts, form.text)
	}
	var files []string
	for _, text := range texts {
		files = append(files, configFile(t, text))
	}
	for major, version := range map[int]string{4: oracle.Reference4, 5: oracle.Reference5} {
		home := t.TempDir()
		java := askJava(t, version, home, brokerClasses, files...)
		for i, text := range texts {
			b, _, err := LoadBroker(Sources{Getenv: environment("JAVA_OPT=-Duser.home=" + home)})
			require.NoError(t, err)
			keys := b.keys()
			keys.setDefaults()
			view := newJavaView(keys, []byte(text))
			entries, err := parse([]byte(text))
			require.NoError(t, err)
			for _, e := range entries {
				if k := view.keys.find(e.key); k != nil && k.typed() && java["setters"][k.name] != "" {
					assert.Equal(t, java["values "+files[i]][k.name], view.reading(k, major), "%s on %s in %q", k.name, version, text)
				}
			}
		}
	}
}

func TestReaderAgreesWithTheJVM(t *testing.T) {
	texts := slices.Sorted(maps.Keys(grammarCases()))
	pieces := []string{"a", "b", "=", ":", " ", "\t", "\f", "\n", "\r", "\r\n", `\`, `\`, "#", "!", `\u0041`, "u", "t", "\xe9", "\x00"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		texts = append(texts, text.String())
	}
	dir := t.TempDir()
	var files []string
	for i, text := range texts {
		files = append(files, fmt.Sprint(i))
		writeFile(t, filepath.Join(dir, files[i]), text)
	}
	java := askJava(t, oracle.Reference5, dir, netty, files...)
	for i, text := range texts {
		entries, err := parseJVM([]byte(text))
		assert.Equal(t, java["malformed"][files[i]] != "", err != nil, "%q", text)
		ours, theirs := asMap(entries), map[string]string{}
		maps.Copy(theirs, java["lines "+files[i]])
		// A lone backslash at the very end gives the JVM an empty key, which sets nothing.
		delete(ours, "")
		delete(theirs, "")
		assert.Equal(t, theirs, ours, "%q", text)
	}
}
