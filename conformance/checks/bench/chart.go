package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart draws, for each row with a ratio as its target, how many times Goddard beats the better Java.
func (all results) chart(rows []*row) string {
	const left, width, top, step = 270.0, 440.0, 52.0, 24.0
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return r.ratio == 0 || all.advantage(r) == 0 })
	most := 2.0
	for _, r := range rows {
		most = max(most, math.Ceil(all.advantage(r)), r.ratio)
	}
	x := func(times float64) float64 { return left + width*times/most }
	bottom := top + step*float64(len(rows))
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="770" height="%.0f" font-family="sans-serif" font-size="13">`+"\n", bottom+30)
	b.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	b.WriteString(`<text x="12" y="22" font-size="15" font-weight="bold">Times better than the better of the two Javas</text>` + "\n")
	b.WriteString(`<text x="12" y="40" fill="#555">A black mark is the target. An orange bar misses it.</text>` + "\n")
	for i, r := range rows {
		y, times, colour := top+step*float64(i), all.advantage(r), "#3b7dc4"
		if times < r.ratio {
			colour = "#e08a2e"
		}
		fmt.Fprintf(&b, `<text x="%.0f" y="%.0f" text-anchor="end">%s</text>`, left-8, y+16, html.EscapeString(r.name))
		fmt.Fprintf(&b, `<rect x="%.0f" y="%.0f" width="%.1f" height="16" fill="%s"/>`, left, y+4, x(times)-left, colour)
		fmt.Fprintf(&b, `<rect x="%.1f" y="%.0f" width="2" height="22"/>`, x(r.ratio)-1, y+1)
		fmt.Fprintf(&b, `<text x="%.1f" y="%.0f">%.1f×</text>`+"\n", x(max(times, r.ratio))+6, y+16, times)
	}
	fmt.Fprintf(&b, `<path d="M%.1f %.0fV%.0f" stroke="#555" stroke-dasharray="3"/><text x="%[1]f" y="%.0[4]f" text-anchor="middle" fill="#555">Java</text>`, x(1), top, bottom+4, bottom+18)
	return b.String() + "\n</svg>\n"
}
