package chart

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// A memory of version 1 knows a result by its site: the template, the text of the line, and the count of calls
// from it. This file finds the sites, by marks that it writes into the templates, for such a memory alone.

const quotedText = `"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|` + "`[^`]*`"

var (
	// action has three groups: the mark that trims to the left, the content, and the mark that trims to the right.
	action    = regexp.MustCompile(`(?s)\{\{(-\s)?(/\*.*?\*/|(?:` + quotedText + "|[^\"'`])*?)" + `(\s-)?\}\}`)
	token     = regexp.MustCompile(quotedText + `|[\w.$]+|\s+|.`)
	firstWord = regexp.MustCompile(`^\s*(/\*|\w*)`)

	volatileName = regexp.MustCompile(`\b(` + strings.Join(volatile, "|") + `)\b`)
)

// sites follows the marks during one run.
type sites struct {
	// template is the one whose output is being made, and line the digest of the line that calls.
	template, line string
	counts         map[string]int
}

func (s *sites) addTo(functions template.FuncMap) {
	s.counts = map[string]int{}
	functions["_mark"] = markText
	functions["_site"] = func(line string) string {
		s.line = line
		return ""
	}
	functions["_enter"] = func(dot any) string {
		top, _ := dot.(common.Values)
		if plain, isPlain := dot.(tree.Map); isPlain {
			top = plain
		}
		if template, known := top["Template"].(common.Values); known {
			s.template, _ = template["Name"].(string)
		}
		return ""
	}
}

func (s *sites) next(call string) string {
	place := object.Digest(call, s.template, s.line)
	s.counts[place]++
	return object.Digest(place, strconv.Itoa(s.counts[place]))
}

// markSites makes new files, since the aliases of a dependency share theirs.
func (p *prepared) markSites() {
	if p.marked {
		return
	}
	p.marked = true
	for c := range withDependencies(p.chart) {
		c.Templates = slices.Clone(c.Templates)
		for i, file := range c.Templates {
			c.Templates[i] = &common.File{Name: file.Name, Data: []byte(markFile(file.Name, string(file.Data)))}
		}
	}
}

// markFile also tells the calls in a template whose output they are for.
func markFile(name, text string) string {
	if strings.HasPrefix(path.Base(name), "_") {
		return markText(text)
	}
	return "{{_enter $}}" + markText(text)
}

func markText(text string) string {
	var marked strings.Builder
	end := 0
	for _, at := range action.FindAllStringSubmatchIndex(text, -1) {
		marked.WriteString(text[end:at[0]])
		opening, content, closing := text[at[0]:at[4]], text[at[4]:at[5]], text[at[5]:at[1]]
		keyword := firstWord.FindStringSubmatch(content)[1]
		if keyword != "/*" && volatileName.MatchString(content) {
			line := text[strings.LastIndexByte(text[:at[0]], '\n')+1 : at[1]]
			fmt.Fprintf(&marked, "{{%s_site %q}}", trimMark(opening, "- "), object.Digest(strings.TrimSpace(line)))
		}
		if keyword != "/*" {
			content = markTplCalls(content)
		}
		marked.WriteString(opening + content + closing)
		end = at[1]
	}
	return marked.String() + text[end:]
}

func trimMark(delimiter, mark string) string {
	if strings.Contains(delimiter, "-") {
		return mark
	}
	return ""
}

// markTplCalls wraps the first argument of each tpl, which is a template too.
func markTplCalls(content string) string {
	if !strings.Contains(content, "tpl") {
		return content
	}
	var marked strings.Builder
	// open holds the depth of the parentheses at each argument that has not ended.
	var open []int
	depth, previous := 0, ""
	for _, next := range append(token.FindAllString(content, -1), "") {
		isSpace := strings.TrimSpace(next) == ""
		if last := len(open) - 1; last >= 0 && open[last] == depth && (isSpace || next == ")" || next == "|") {
			marked.WriteString(")")
			open = open[:last]
		}
		if previous == "tpl" && !isSpace && next != ")" && next != "|" {
			marked.WriteString("(_mark ")
			open = append(open, depth)
		}
		switch next {
		case "(":
			depth++
		case ")":
			depth--
		}
		marked.WriteString(next)
		if !isSpace {
			previous = next
		}
	}
	return marked.String()
}

// marks matches what markFile adds, for messages that quote a template.
var marks = regexp.MustCompile(`_mark |\{\{(- )?_(site|enter) [^}]*\}\}`)
