//go:build conformance && unix

package page

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A browser is one tab of headless Chromium, driven by its DevTools protocol over a pipe.
type browser struct {
	t       *testing.T
	in      *bufio.Reader
	out     *os.File
	calls   int
	session string
	// trouble has each script error, refusal by the page's policy, and request to the network.
	trouble []string
}

type object = map[string]any

func newBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	require.NoError(t, err, "the report is tested in Chromium: install it, or put it on PATH as chromium")
	profile, err := os.MkdirTemp("", "chromium-")
	require.NoError(t, err)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--remote-debugging-pipe", "--window-size=1400,1000", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 { // as root it starts no other way
		args = append(args, "--no-sandbox")
	}
	theirIn, out, err := os.Pipe()
	require.NoError(t, err)
	in, theirOut, err := os.Pipe()
	require.NoError(t, err)
	const patience = 8 * time.Minute // only keeps a hung browser from hanging the test
	require.NoError(t, in.SetReadDeadline(time.Now().Add(patience)))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	command := exec.CommandContext(ctx, program, append(args, "about:blank")...)
	command.ExtraFiles = []*os.File{theirIn, theirOut}
	require.NoError(t, command.Start())
	_, _ = theirIn.Close(), theirOut.Close()
	t.Cleanup(func() {
		_ = out.Close() // at which it quits
		_, _ = command.Wait(), in.Close()
		cancel()
		_ = os.RemoveAll(profile) // its helpers may still be writing there
	})
	b := &browser{t: t, in: bufio.NewReader(in), out: out}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Runtime", "Log", "Network"} {
		b.call(domain+".enable", object{})
	}
	return b
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.calls++
	request := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	require.NoError(b.t, err)
	_, err = b.out.Write(append(text, 0))
	require.NoError(b.t, err)
	for {
		text, err := b.in.ReadBytes(0)
		require.NoError(b.t, err, method)
		var m struct {
			ID                    int
			Method                string
			Params, Result, Error object
		}
		require.NoError(b.t, json.Unmarshal(text[:len(text)-1], &m))
		switch {
		case m.ID == b.calls:
			require.Nil(b.t, m.Error, method)
			return m.Result
		case m.Method == "Runtime.exceptionThrown", m.Method == "Log.entryAdded" && m.Params["entry"].(object)["level"] == "error",
			m.Method == "Network.requestWillBeSent" && m.Params["type"] != "Document":
			b.trouble = append(b.trouble, string(text))
		}
	}
}

func (b *browser) eval(expression string) any {
	b.t.Helper()
	result := b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true, "returnByValue": true})
	require.Nil(b.t, result["exceptionDetails"], expression)
	return result["result"].(object)["value"]
}

// await returns once the condition holds in the page.
func (b *browser) await(condition string) {
	b.t.Helper()
	b.eval(`new Promise(done => { const check = () => (` + condition + `) ? done() : setTimeout(check, 20); check(); })`)
}

func (b *browser) open(page string) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), "report.html")
	require.NoError(b.t, os.WriteFile(path, []byte(page), 0o600))
	b.call("Page.navigate", object{"url": "file://" + path})
	b.await(fmt.Sprintf(`location.pathname === %q && document.body?.dataset.state`, path))
	require.Equal(b.t, "ready", b.eval(`document.body.dataset.state`), b.text("h1"))
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`document.querySelector(%q).innerText`, selector)).(string)
}

// drag presses the mouse at one fraction of an element's width and lets go at another.
func (b *browser) drag(selector string, from, to float64) {
	b.t.Helper()
	box := b.eval(fmt.Sprintf(`{ const node = document.querySelector(%q); node.scrollIntoView({block: 'nearest'});
		node.getBoundingClientRect().toJSON() }`, selector)).(object)
	for i, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{
			"type": kind, "button": "left", "clickCount": 1,
			"x": box["x"].(float64) + box["width"].(float64)*[]float64{from, to}[i], "y": box["y"].(float64) + box["height"].(float64)/2,
		})
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.drag(selector, .5, .5)
}

// search types into the search box, and returns the count that results.
func (b *browser) search(text string) string {
	b.t.Helper()
	b.click("#search")
	b.call("Input.insertText", object{"text": text})
	b.await(`/ of /.test(document.getElementById('count').textContent)`)
	return b.text("#count")
}
