// Package text formats the parts of messages.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// Printable escapes whatever a terminal would obey or hide, so that users' text stays text.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Shorten cuts the middle out of a long text, since an error's cause is often at its end.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = " … "
	keep := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:keep], "") + gap + strings.ToValidUTF8(text[len(text)-keep:], "")
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// PruneFlags writes the settings as the flags that give them.
func PruneFlags(s report.PruneSettings) string {
	return fmt.Sprintf("--prune=%t --prune-whitelist=%s --prune-grace=%s --prune-limit=%d%% --prune-inherited=%t --allow-empty=%t",
		s.Enabled, strings.Join(s.Whitelist, ","), time.Duration(s.GraceSeconds*float64(time.Second)), s.LimitPercent, s.Inherited, s.AllowEmpty)
}

// ListSome names the first few items, and counts the rest.
func ListSome(items []string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

var plainWord = regexp.MustCompile(`^[\w.@:+/-]+$`)

// ShellWord quotes a file's name, which may hold anything, for a command that a person will paste.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// DifferingSpan returns the part of a text that is left without the start and the end that another has too.
func DifferingSpan(ours, theirs string) (from, to int) {
	for from < min(len(ours), len(theirs)) && ours[from] == theirs[from] {
		from++
	}
	to = len(ours)
	for end := len(theirs); to > from && end > from && ours[to-1] == theirs[end-1]; end-- {
		to--
	}
	return from, to
}
