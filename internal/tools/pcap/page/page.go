// Package page writes a capture as one self-contained HTML page.
//
// The page is a fixed shell and script, with the capture in blocks of gzipped
// JSON in base64. So no text of the capture is ever markup, the file stays small,
// and the browser unpacks a frame's fields only when they are wanted.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
)

var (
	//go:embed shell.html
	shell string
	//go:embed style.css
	style string
	//go:embed data.js
	dataScript string
	//go:embed views.js
	viewsScript string
	//go:embed plot.js
	plotScript string
	//go:embed main.js
	mainScript string
)

// MaxRows limits the events that a page lists. Its summary counts them all.
const MaxRows = 250_000

const (
	clip       = 2 << 10 // bytes of each payload or text
	blockBytes = 512 << 10
)

// Bits of a row's flags. data.js has the same.
const (
	fromClient = 1 << iota
	isReply
	isFailed
	isNote // not a frame
	isLongPoll
)

// Writer writes a page as the events come, and keeps only what names the parties.
type Writer struct {
	out     io.Writer
	printer inspect.Printer
	zip     *gzip.Writer
	err     error

	rows, details []byte // the items of two JSON arrays, for the next block
	count, beyond int
	start         time.Time
	parties       parties
	brief         []byte
}

// New starts a page. Nothing is written before the first events.
func New(out io.Writer, showSecrets bool) *Writer {
	zip, _ := gzip.NewWriterLevel(nil, gzip.DefaultCompression) // the level is valid
	return &Writer{out: out, zip: zip, printer: inspect.Printer{Secrets: showSecrets, Clip: clip}, parties: newParties()}
}

func (w *Writer) write(text string) {
	if w.err == nil {
		_, w.err = io.WriteString(w.out, text)
	}
}

func script() string { return "'use strict';\n" + dataScript + viewsScript + plotScript + mainScript }

func (w *Writer) begin() {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	w.write(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ` + hash(script()) + `; style-src ` + hash(style) + `">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Capture report</title>
<style>` + style + "</style>\n" + shell)
}

// Add takes the next event.
func (w *Writer) Add(s inspect.Selected) error {
	if w.count == MaxRows {
		w.beyond++
		return nil
	}
	if w.count++; w.count == 1 {
		w.start = s.Time.Truncate(time.Second)
		w.begin()
	}
	w.parties.add(s.Event)
	if len(w.rows) > 0 {
		w.rows, w.details = append(w.rows, ','), append(w.details, '\n')
	}
	w.appendRow(s)
	if s.Number > 0 {
		w.details = w.printer.AppendJSON(w.details, s.Event, s.Step)
	}
	if len(w.rows)+len(w.details) >= blockBytes {
		w.flush()
	}
	return w.err
}

// appendRow adds [microseconds, frame, connection, flags, request's frame, name, step, brief].
func (w *Writer) appendRow(s inspect.Selected) {
	var flags, request int64
	set := func(bit int64, is bool) {
		if is {
			flags |= bit
		}
	}
	set(fromClient, s.FromClient)
	set(isReply, s.IsReply())
	set(isFailed, traffic.IsError(s.Event) || s.Kind == capture.Stalled || s.Kind == capture.Gap)
	set(isNote, s.Number == 0)
	if s.Request != nil {
		request = s.Request.Number
		set(isLongPoll, traffic.HoldOf(s.Request) > 0)
	}
	w.rows = append(w.rows, '[')
	for _, n := range [...]int64{s.Time.Sub(w.start).Microseconds(), s.Number, int64(s.Conn.ID), flags, request} {
		w.rows = append(strconv.AppendInt(w.rows, n, 10), ',')
	}
	w.brief = w.printer.AppendBrief(w.brief[:0], s.Event)
	texts, _ := json.Marshal([]string{inspect.Name(s.Event), s.Step, string(w.brief[min(1, len(w.brief)):])}) // strings cannot fail
	w.rows = append(w.rows, texts[1:]...)
}

func (w *Writer) flush() {
	if len(w.rows) > 0 {
		w.block("rows", append(append([]byte{'['}, w.rows...), ']'))
		w.block("details", w.details)
		w.rows, w.details = w.rows[:0], w.details[:0]
	}
}

func (w *Writer) block(class string, data []byte) {
	w.write(`<script type="application/octet-stream" class="` + class + `">`)
	text := base64.NewEncoder(base64.StdEncoding, w.out)
	w.zip.Reset(text)
	if w.err == nil {
		_, w.err = w.zip.Write(data)
	}
	for _, layer := range []io.Closer{w.zip, text} {
		if w.err == nil {
			w.err = layer.Close()
		}
	}
	w.write("</script>\n")
}

// Finish ends the page. replay is nil unless the capture was replayed.
func (w *Writer) Finish(title string, summary inspect.Summary, replay *Replay) error {
	if w.count == 0 {
		w.start = summary.First.Truncate(time.Second)
		w.begin()
	}
	w.flush()
	if w.beyond > 0 {
		summary.Notes = append(summary.Notes, fmt.Sprintf(
			"this page lists the first %d events and leaves out %d; the counts cover all. Use filters such as --since to see the rest",
			MaxRows, w.beyond))
	}
	lanes, conns := w.parties.lanes()
	data, err := json.Marshal(map[string]any{
		"title": title, "start": w.start.UnixMilli(), "summary": summary, "lanes": lanes, "conns": conns,
		"replay": replay.masked(&w.printer), "secrets": w.printer.Secrets,
	})
	if err != nil {
		return err
	}
	w.block("about", data)
	w.write("<script>" + script() + "</script>\n</html>\n")
	return w.err
}
