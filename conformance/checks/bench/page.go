package main

import (
	"fmt"
	"os"
	"strings"
)

// replaceFigures puts text between the two comments that mark a part's figures on a page.
func replaceFigures(path, part, text string) error {
	before, after, err := splitPage(path, part)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+"\n"+text+"\n"+after), 0o644)
}

// splitPage returns what stands before and after a part's figures, with the comments that mark them.
func splitPage(path, part string) (before, after string, err error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	begin, end := "<!-- begin "+part+" figures -->", "<!-- end "+part+" figures -->"
	before, rest, _ := strings.Cut(string(page), begin+"\n")
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", "", fmt.Errorf("%s has no line %s with %s after it", path, begin, end)
	}
	return before + begin + "\n", end + after, nil
}
