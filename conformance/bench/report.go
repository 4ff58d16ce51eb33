package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Goddard's targets.
const (
	leastRatio       = 2   // of the faster Java's rate
	mostMemoryMiB    = 128 // anonymous
	mostStartSeconds = 0.2
)

// A series is one server's samples, one for each round.
type series struct {
	name    string
	samples []sample
}

// sorted returns one figure of each sample.
func (s series) sorted(figure func(sample) float64) []float64 {
	var values []float64
	for _, one := range s.samples {
		values = append(values, figure(one))
	}
	slices.Sort(values)
	return values
}

func (s series) median(figure func(sample) float64) float64 {
	v := s.sorted(figure)
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

func (s series) most(figure func(sample) float64) float64 { return slices.Max(s.sorted(figure)) }

func rate(s sample) float64         { return s.Rate }
func memoryMiB(s sample) float64    { return float64(s.memory) / (1 << 20) }
func startSeconds(s sample) float64 { return s.start.Seconds() }

func (s series) row() string {
	var refused int64
	for _, one := range s.samples {
		for _, r := range one.Refusals {
			refused += r.Count
		}
	}
	rates := s.sorted(rate)
	return fmt.Sprintf("| %-10s | %14.0f | %17s | %7.2f | %7.2f | %9.2f | %14.1f | %11.0f | %8.3f | %7d |",
		s.name, s.median(rate), fmt.Sprintf("%.0f to %.0f", rates[0], rates[len(rates)-1]),
		s.median(func(s sample) float64 { return float64(s.Latency.P50) / 1000 }),
		s.median(func(s sample) float64 { return float64(s.Latency.P99) / 1000 }),
		s.median(func(s sample) float64 { return float64(s.Latency.P999) / 1000 }),
		s.median(func(s sample) float64 { return float64(s.cpu.Microseconds()) / float64(s.Acknowledged) }),
		s.most(memoryMiB), s.median(startSeconds), refused)
}

// report prints a Markdown table and the targets, and fails if one is missed.
func report(w io.Writer, goddard series, javas []series) error {
	fmt.Fprint(w, `
| Server     | Sends a second |            Spread | p50, ms | p99, ms | p99.9, ms | CPU a send, µs | Memory, MiB | Start, s | Refused |
|------------|---------------:|------------------:|--------:|--------:|----------:|---------------:|------------:|---------:|--------:|
`)
	fmt.Fprintln(w, goddard.row())
	var faster *series
	for _, java := range javas {
		fmt.Fprintln(w, java.row())
		if faster == nil || java.median(rate) > faster.median(rate) {
			faster = &java
		}
	}
	fmt.Fprintln(w)

	var missed []string
	judge := func(name string, met bool, format string, args ...any) {
		verdict := "met"
		if !met {
			verdict, missed = "MISSED", append(missed, name)
		}
		fmt.Fprintf(w, "%-7s %s: %s\n", verdict, name, fmt.Sprintf(format, args...))
	}
	if faster == nil {
		fmt.Fprintln(w, "skipped rate: no Java was measured")
	} else {
		ratio := goddard.median(rate) / faster.median(rate)
		judge("rate", ratio >= leastRatio, "%.2f times that of %s, the faster Java; the target is %d or more", ratio, faster.name, leastRatio)
	}
	memory, start := goddard.most(memoryMiB), goddard.median(startSeconds)
	judge("memory", memory <= mostMemoryMiB, "%.0f MiB; the target is %d or less", memory, mostMemoryMiB)
	judge("start", start < mostStartSeconds, "%.3f s; the target is under %v", start, mostStartSeconds)
	if missed != nil {
		return errors.New("missed the target for " + strings.Join(missed, " and "))
	}
	return nil
}
