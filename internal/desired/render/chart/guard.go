package chart

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
)

const quotedText = `"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|` + "`[^`]*`"

var (
	// action has three groups: the mark that trims to the left, the content, and the mark that trims to the right.
	action    = regexp.MustCompile(`(?s)\{\{(-\s)?(/\*.*?\*/|(?:` + quotedText + "|[^\"'`])*?)" + `(\s-)?\}\}`)
	token     = regexp.MustCompile(quotedText + `|[\w.$]+|\s+|.`)
	firstWord = regexp.MustCompile(`^\s*(/\*|\w*)`)
)

// guardFile also tells the calls in a template whose output they are for.
func guardFile(name, text string) string {
	if strings.HasPrefix(path.Base(name), "_") {
		return guardText(text)
	}
	return "{{_enter $}}" + guardText(text)
}

func guardText(text string) string {
	var guarded strings.Builder
	end := 0
	for _, at := range action.FindAllStringSubmatchIndex(text, -1) {
		guarded.WriteString(text[end:at[0]])
		opening, content, closing := text[at[0]:at[4]], text[at[4]:at[5]], text[at[5]:at[1]]
		keyword := firstWord.FindStringSubmatch(content)[1]
		if keyword != "/*" && volatileName.MatchString(content) {
			line := text[strings.LastIndexByte(text[:at[0]], '\n')+1 : at[1]]
			fmt.Fprintf(&guarded, "{{%s_site %q}}", trimMark(opening, "- "), object.Digest(strings.TrimSpace(line)))
		}
		if keyword != "/*" {
			content = guardTplCalls(content)
		}
		guarded.WriteString(opening + content + closing)
		end = at[1]
	}
	return guarded.String() + text[end:]
}

func trimMark(delimiter, mark string) string {
	if strings.Contains(delimiter, "-") {
		return mark
	}
	return ""
}

// guardTplCalls wraps the first argument of each tpl, which is a template too.
func guardTplCalls(content string) string {
	if !strings.Contains(content, "tpl") {
		return content
	}
	var guarded strings.Builder
	// open holds the depth of the parentheses at each argument that has not ended.
	var open []int
	depth, previous := 0, ""
	for _, next := range append(token.FindAllString(content, -1), "") {
		isSpace := strings.TrimSpace(next) == ""
		if last := len(open) - 1; last >= 0 && open[last] == depth && (isSpace || next == ")" || next == "|") {
			guarded.WriteString(")")
			open = open[:last]
		}
		if previous == "tpl" && !isSpace && next != ")" && next != "|" {
			guarded.WriteString("(_guard ")
			open = append(open, depth)
		}
		switch next {
		case "(":
			depth++
		case ")":
			depth--
		}
		guarded.WriteString(next)
		if !isSpace {
			previous = next
		}
	}
	return guarded.String()
}

// guardMarks matches what guardText adds, for messages that quote a template.
var guardMarks = regexp.MustCompile(` \| _count|_guard |\{\{(- )?_(work|site|enter) [^}]*\}\}`)
