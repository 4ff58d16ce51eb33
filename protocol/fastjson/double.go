package fastjson

// FormatDouble returns f as Java's Double.toString does, for numbers inside strings.
func FormatDouble(f float64) string { return string(appendDouble(nil, f)) }
