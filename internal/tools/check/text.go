package check

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/logging"
)

// A page lines columns up, and keeps others' text from being taken for anything else.
type page struct{ *tabwriter.Writer }

func (p page) heading(text string) { fmt.Fprintf(p, "%s\n", logging.Printable(text)) }

func (p page) row(cells ...string) {
	for i := range cells {
		cells[i] = logging.Printable(cells[i])
	}
	fmt.Fprintf(p, "  %s\n", strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// WriteText writes the result for people. Unless all is set, it only counts the
// settings that Goddard has no need of, of which a file that Java rewrote has hundreds.
func (r *Result) WriteText(w io.Writer, all bool) error {
	p := page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if !r.proxyAlone {
		writeSettings(p, "Settings", r.Settings, all)
	}
	if r.ProxySettings != nil {
		writeSettings(p, "The proxy's settings", r.ProxySettings, all)
	}
	if len(r.SaferDefaults) > 0 {
		p.heading("Defaults that are safer than Java's")
		for _, d := range r.SaferDefaults {
			p.row(d.Key, d.Effect+"; to keep Java's, add "+d.Keep)
		}
		p.heading("")
	}
	if j := r.Java; j != nil && j.Address != "" {
		p.heading(fmt.Sprintf("Compared with the %d.x broker at %s", j.Major, j.Address))
		for _, d := range j.Differences {
			p.row(d.Key, fmt.Sprintf("Java: %.60q", d.Java), fmt.Sprintf("Goddard: %.60q", d.Ours), string(d.Harm))
		}
		if len(j.Differences) == 0 {
			p.row("no differences")
		}
		p.heading("")
	}
	if r.Store != nil {
		r.writeStore(p)
	}
	if len(r.Warnings) > 0 {
		p.heading("Warnings")
		for _, text := range r.Warnings {
			p.row(text)
		}
		p.heading("")
	}
	switch {
	case !r.Ready:
		p.heading("Goddard cannot take over:")
		for _, b := range r.Blockers {
			p.row(b.Text)
		}
	case r.Store == nil:
		p.heading("Goddard can start on these settings.")
	case r.Store.Holders.Any():
		p.heading("Goddard can take over, once the store is released.")
	default:
		p.heading("Goddard can take over.")
	}
	return p.Flush()
}

func writeSettings(p page, heading string, settings []conf.Setting, all bool) {
	const most = 20
	needless := 0
	for _, s := range settings {
		if s.Fate == conf.NotNeeded {
			needless++
		}
	}
	p.heading(heading)
	for _, s := range settings {
		if text := s.Key + "=" + s.Value; s.Fate == conf.Unknown || s.Fate == conf.NoEffect && s.Value == "" {
			p.row(string(s.Fate), strings.TrimSuffix(s.Key+": "+s.Why, ": "))
		} else if s.Why == "" {
			p.row(string(s.Fate), text)
		} else if all || needless <= most || s.Fate != conf.NotNeeded {
			p.row(string(s.Fate), text+": "+s.Why)
		}
	}
	if !all && needless > most {
		p.row(string(conf.NotNeeded), fmt.Sprintf("%d more, which -v lists", needless))
	}
	if len(settings) == 0 {
		p.row("none are given")
	}
	p.heading("")
}

func (r *Result) writeStore(p page) {
	s := r.Store
	p.heading("Store " + s.Root)
	state := fmt.Sprintf("%s, last opened by %s", s.State, map[string]string{"java": "Java", "goddard": "Goddard"}[s.ServedBy])
	if s.Holders.Any() {
		state += "; held by " + s.Holders.String()
	}
	p.row("state", state)
	if s.Ledger != nil {
		p.row("DLedger", s.Ledger.String())
	}
	if c := s.Contents; c != nil {
		log := fmt.Sprintf("%d bytes from offset %d", c.LogEnd-c.LogStart, c.LogStart)
		if !c.Oldest.IsZero() && !c.Newest.IsZero() {
			log += fmt.Sprintf(", stored from %s to %s", c.Oldest.Format(time.RFC3339), c.Newest.Format(time.RFC3339))
		}
		p.row("log", log)
		p.row("holds", fmt.Sprintf("messages %d, queues %d, topics %d, groups %d, consumer offsets %d", c.Messages, c.Queues, c.Topics, c.Groups, c.Offsets))
		timers := fmt.Sprint(c.Pending.Timers)
		if !c.Pending.LastTimer.IsZero() {
			timers += " (until " + c.Pending.LastTimer.Format(time.RFC3339) + ")"
		}
		p.row("pending", fmt.Sprintf("delays %d, timers %s, transactions %d, pops %d", c.Pending.Delays, timers, c.Pending.Transactions, c.Pending.Pops))
	}
	if r.Downgrade.ReadableBy4 {
		p.row("way back", "the store has nothing that 4.x or 5.x lacks")
	} else {
		p.row("way back", "5.x can serve the store, and 4.x cannot in full")
	}
	for _, use := range r.Downgrade.Uses {
		p.row("", string(use.Feature)+": "+use.Effect)
	}
	p.heading("")
}
