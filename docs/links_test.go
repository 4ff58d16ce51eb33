// Package docs_test checks the links in the repository's Markdown files.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestRelativeLinksLeadToFilesAndHeadings(t *testing.T) {
	repo := os.DirFS("..")
	pages := readPages(t, repo)
	require.Contains(t, pages, "README.md")
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			target := match[1]
			if strings.Contains(target, ":") { // it has a scheme
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(name)
			}
			file = path.Join(path.Dir(name), file)
			if _, err := fs.Stat(repo, file); err != nil {
				assert.Fail(t, "broken link", "%s links to %s: %v", name, target, err)
			} else if page, isPage := pages[file]; isPage && anchor != "" {
				assert.True(t, slices.Contains(anchors(page), anchor), "%s links to %s, which has no such heading", name, target)
			}
		}
	}
}

// readPages returns each Markdown file by its path, without its code blocks.
func readPages(t *testing.T, repo fs.FS) map[string]string {
	pages := map[string]string{}
	require.NoError(t, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "out"}, name):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		text, err := fs.ReadFile(repo, name)
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
		return err
	}))
	return pages
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name] == 0 {
			all = append(all, name)
		} else {
			all = append(all, fmt.Sprintf("%s-%d", name, seen[name]))
		}
		seen[name]++
	}
	return all
}
