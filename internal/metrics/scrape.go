package metrics

// The text is written here and not by client_golang, which spells a bucket's bound
// unlike Java ("10" for "10.0") and holds several times as much for each series.

import (
	"bufio"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxValue limits a label's value, in bytes. The longest topic fits.
	maxValue = 256
	// overflow stands for all series beyond the limit, as it does on Java.
	overflow = `otel_metric_overflow="true",`
)

// Scrape is the metrics of one moment.
type Scrape struct {
	limit    int // of the series in a family
	families map[string]*Family
}

// Family is the series of one metric. Labels are given as a name, its value, and so
// on. Series with equal labels are merged, and so are all that pass the limit.
type Family struct {
	kind, help string
	limit      int
	bounds     []int64
	names      []string // of the labels
	// series holds a value, or a histogram's count, sum and buckets, by its labels' text.
	series map[string][]float64
	text   []byte
}

func (s *Scrape) family(kind, name, help string, bounds []int64) *Family {
	f := s.families[name]
	if f == nil {
		if s.families == nil {
			s.families = map[string]*Family{}
		}
		f = &Family{kind: kind, help: help, limit: s.limit, bounds: slices.Clone(bounds), series: map[string][]float64{}}
		s.families[name] = f
	}
	return f
}

// Gauge returns a family. Like the next two, it makes it at the first call.
func (s *Scrape) Gauge(name, help string) *Family { return s.family("gauge", name, help, nil) }

// Counter returns a family whose values only grow.
func (s *Scrape) Counter(name, help string) *Family { return s.family("counter", name, help, nil) }

// Histogram returns a family for [Family.AddHistogram]. A bound may be repeated.
func (s *Scrape) Histogram(name, help string, bounds []int64) *Family {
	return s.family("histogram", name, help, bounds)
}

func (f *Family) find(labels []string) []float64 {
	f.text = f.text[:0]
	for i := 0; i+1 < len(labels); i += 2 {
		if f.text = appendLabel(f.text, labels[i], labels[i+1]); !slices.Contains(f.names, labels[i]) {
			f.names = append(f.names, labels[i])
		}
	}
	values := f.series[string(f.text)]
	if values == nil && len(f.series) >= f.limit {
		f.text = append(f.text[:0], overflow...)
		values = f.series[overflow]
	}
	if values == nil {
		values = make([]float64, 2+len(f.bounds))
		f.series[string(f.text)] = values
	}
	return values
}

// Add adds to a series.
func (f *Family) Add(value float64, labels ...string) { f.find(labels)[0] += value }

// Raise is Add for ages, which merge into the greatest.
func (f *Family) Raise(value float64, labels ...string) {
	values := f.find(labels)
	values[0] = max(values[0], value)
}

// AddHistogram adds to a series. within holds how many were at or under each bound,
// and over the one before.
func (f *Family) AddHistogram(count int64, sum float64, within []int64, labels ...string) {
	values := f.find(labels)
	values[0], values[1] = values[0]+float64(count), values[1]+sum
	for i, n := range within {
		values[2+i] += float64(n)
	}
}

// appendLabel adds name="value" and a comma. No value can end its quotes or its line.
func appendLabel(text []byte, name, value string) []byte {
	text = append(append(text, name...), `="`...)
	for _, c := range []byte(strings.ToValidUTF8(value[:min(len(value), maxValue)], "?")) {
		switch {
		case c == '"', c == '\\':
			text = append(text, '\\', c)
		case c < ' ', c == 0x7f:
			text = append(text, '?')
		default:
			text = append(text, c)
		}
	}
	return append(text, `",`...)
}

type label struct{ name, value string }

// commonLabels reads metricsLabel, which is name:value pairs between commas, and adds own.
func commonLabels(setting string, own map[string]string, log *slog.Logger) (labels []label) {
	all := map[string]string{}
	for pair := range strings.SplitSeq(setting, ",") {
		name, value, _ := strings.Cut(pair, ":")
		name = strings.Map(func(r rune) rune {
			if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
				return r
			}
			return '_'
		}, strings.TrimSpace(name))
		switch {
		case strings.TrimSpace(pair) == "":
		case name == "", name[0] <= '9', value == "", strings.HasPrefix(name, "__"), name == "le", name == "otel_metric_overflow":
			log.Warn("a part of metricsLabel was left out: expected name:value, with a name that Prometheus allows", "part", pair)
		default:
			all[name] = value
		}
	}
	maps.Copy(all, own)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		labels = append(labels, label{name, all[name]})
	}
	return labels
}

func (s *Scrape) write(out *bufio.Writer, common []label) {
	for _, name := range slices.Sorted(maps.Keys(s.families)) {
		if f := s.families[name]; len(f.series) > 0 {
			f.write(out, name, common)
		}
	}
}

// write leaves any error in out.
func (f *Family) write(out *bufio.Writer, name string, common []label) {
	var shared []byte
	for _, l := range common {
		if !slices.Contains(f.names, l.name) {
			shared = appendLabel(shared, l.name, l.value)
		}
	}
	line := func(suffix, labels, bound string, value float64) {
		b := append(append(append(f.text[:0], name...), suffix...), '{')
		if b = append(append(b, shared...), labels...); bound != "" {
			b = appendLabel(b, "le", bound)
		}
		if b[len(b)-1] == ',' {
			b = b[:len(b)-1]
		}
		f.text = append(strconv.AppendFloat(append(b, "} "...), value, 'f', -1, 64), '\n')
		_, _ = out.Write(f.text)
	}
	_, _ = out.WriteString("# HELP " + name + " " + f.help + "\n# TYPE " + name + " " + f.kind + "\n")
	for _, labels := range slices.Sorted(maps.Keys(f.series)) {
		values := f.series[labels]
		if f.kind != "histogram" {
			line("", labels, "", values[0])
			continue
		}
		under := 0.0
		for i, bound := range f.bounds {
			if under += values[2+i]; i+1 == len(f.bounds) || f.bounds[i+1] != bound {
				line("_bucket", labels, strconv.FormatInt(bound, 10)+".0", under)
			}
		}
		line("_bucket", labels, "+Inf", values[0])
		line("_count", labels, "", values[0])
		line("_sum", labels, "", values[1])
	}
}
