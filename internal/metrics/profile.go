package metrics

// Package net/http/pprof would serve the command line, and put itself on the default
// mux of every program that embeds a server.

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

// maxProfileSeconds leaves time to send the profile within writeTimeout.
const maxProfileSeconds = 50

func profile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	debug, _ := strconv.Atoi(r.FormValue("debug"))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if w.Header().Set("Content-Type", "application/octet-stream"); debug > 0 || name == "" {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	switch found := pprof.Lookup(name); {
	case name == "":
		fmt.Fprintln(w, "profile\ntrace")
		for _, p := range pprof.Profiles() {
			fmt.Fprintln(w, p.Name())
		}
	case name == "profile":
		record(w, r, "30", pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		record(w, r, "1", trace.Start, trace.Stop)
	case found == nil:
		say(w, http.StatusNotFound, "there is no such profile: /debug/pprof/ lists them")
	default:
		_ = found.WriteTo(w, debug) // it fails only if the peer has gone
	}
}

func record(w http.ResponseWriter, r *http.Request, usual string, start func(io.Writer) error, stop func()) {
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), usual))
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		say(w, http.StatusBadRequest, fmt.Sprintf("seconds must be from 1 to %d", maxProfileSeconds))
		return
	}
	if err := start(w); err != nil {
		say(w, http.StatusConflict, err.Error())
		return
	}
	defer stop()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
}
