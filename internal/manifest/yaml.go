package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/tree"
)

const unrendered = "a template that was never rendered"

// yamlDecoder builds JSON values from a YAML 1.2 parser's nodes, which have line numbers and
// unexpanded aliases. Scalars are read by kubectl's own library, which is YAML 1.1.
type yamlDecoder struct {
	chunk      chunk
	aliasBytes int
	inAlias    int
}

func parseNode(c chunk) (*yaml.Node, *lineError) {
	var root, extra yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(c.text))
	err := parser.Decode(&root)
	if err == nil {
		// Text after a complete value would otherwise be lost without a word.
		if err = parser.Decode(&extra); err == nil {
			return nil, errorAt(c.line+extra.Line-1, "a second document starts without --- on a line of its own")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, explainSyntax(c, err)
	}
	if len(root.Content) == 0 {
		return &yaml.Node{Kind: yaml.ScalarNode}, nil
	}
	return root.Content[0], nil
}

func (d *yamlDecoder) decode(c chunk) (tree.Value, *lineError) {
	root, err := parseNode(c)
	if err != nil {
		return nil, err
	}
	d.chunk = c
	return d.value(root, 0)
}

func (d *yamlDecoder) errorAt(node *yaml.Node, message string) *lineError {
	return &lineError{line: d.chunk.line + node.Line - 1, message: message}
}

func (d *yamlDecoder) value(node *yaml.Node, depth int) (tree.Value, *lineError) {
	if depth > maxDepth {
		return nil, d.errorAt(node, tooDeep)
	}
	if d.inAlias > 0 {
		const nodeCost = 32
		if d.aliasBytes += nodeCost + len(node.Value); d.aliasBytes > maxAliasBytes {
			return nil, d.errorAt(node, fmt.Sprintf("its aliases expand to more than %d MiB", maxAliasBytes>>20))
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		d.inAlias++
		defer func() { d.inAlias-- }()
		return d.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return d.mapping(node, depth)
	case yaml.SequenceNode:
		list := make(tree.List, len(node.Content))
		for i, item := range node.Content {
			var err *lineError
			if list[i], err = d.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return d.scalar(node)
	}
}

var tooDeep = fmt.Sprintf("nested more than %d levels deep", maxDepth)

func (d *yamlDecoder) mapping(node *yaml.Node, depth int) (tree.Value, *lineError) {
	result := make(tree.Map, len(node.Content)/2)
	var merged map[string]bool
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		value, err := d.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if merged == nil {
				merged = map[string]bool{}
			}
			if !mergeInto(result, value, merged) {
				return nil, d.errorAt(keyNode, "<< takes a map or a list of maps")
			}
			continue
		}
		key, err := d.key(keyNode, depth)
		if err != nil {
			return nil, err
		}
		if _, taken := result[key]; taken && !merged[key] {
			return nil, d.errorAt(keyNode, fmt.Sprintf("duplicate key %q (is a --- missing?)", key))
		}
		delete(merged, key)
		result[key] = value
	}
	return result, nil
}

// mergeInto does as kubectl does: a merge overrides the keys written before it.
func mergeInto(result tree.Map, value tree.Value, merged map[string]bool) bool {
	sources, isList := value.(tree.List)
	if !isList {
		sources = tree.List{value}
	}
	for i := len(sources) - 1; i >= 0; i-- {
		source, isMap := sources[i].(tree.Map)
		if !isMap {
			return false
		}
		for key, child := range source {
			result[key], merged[key] = child, true
		}
	}
	return true
}

func (d *yamlDecoder) key(node *yaml.Node, depth int) (string, *lineError) {
	if node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 {
		return "", d.errorAt(node, unrendered+": {{ … }}")
	}
	key, err := d.value(node, depth+1)
	switch typed := key.(type) {
	case string:
		return typed, nil
	case bool, int64, float64:
		return fmt.Sprint(typed), nil
	}
	if err == nil {
		err = d.errorAt(node, "a key must be text")
	}
	return "", err
}

var plainWords = map[string]tree.Value{"": nil, "~": nil}

func init() {
	for words, value := range map[string]tree.Value{"y yes true on": true, "n no false off": false, "null": nil} {
		for word := range strings.FieldsSeq(words) {
			for _, form := range []string{word, strings.ToUpper(word), strings.ToUpper(word[:1]) + word[1:]} {
				plainWords[form] = value
			}
		}
	}
}

func (d *yamlDecoder) scalar(node *yaml.Node) (tree.Value, *lineError) {
	text := node.Value
	switch {
	case node.Style&yaml.TaggedStyle != 0:
		text = node.Tag + " " + strconv.Quote(text)
	case node.Style != 0:
		return text, nil
	default:
		if value, isWord := plainWords[text]; isWord {
			return value, nil
		}
		if !mayBeNumber(text) {
			return text, nil
		}
		if number, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(number, 10) == text {
			return number, nil
		}
	}
	var wrapped tree.Map
	data, err := kubeyaml.YAMLToJSON([]byte("v: " + text))
	if err == nil {
		wrapped, err = tree.Decode(data)
	}
	if err != nil {
		return nil, d.errorAt(node, "a value that JSON cannot hold: put it in quotes")
	}
	return wrapped["v"], nil
}

var numberLike = regexp.MustCompile(`^[-+.0-9][-+._0-9a-fA-FxXoO]*$|^[-+]?\.(?i:inf|nan)$`)

func mayBeNumber(text string) bool {
	return text[0] <= '9' && text != "-" && numberLike.MatchString(text)
}

var (
	syntaxError   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
	templateMark  = regexp.MustCompile(`\{\{|\{%`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	controlByte   = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]`)
)

// explainSyntax never quotes the text, which may be a Secret's.
func explainSyntax(c chunk, err error) *lineError {
	message, line := err.Error(), 1
	if match := syntaxError.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		if number, err := strconv.Atoi(match[1]); err == nil {
			line = number
		}
	}
	// The parser's line may be that of the enclosing block, or one short.
	near := func(pattern *regexp.Regexp, reach int) bool {
		for _, at := range pattern.FindAllIndex(c.text, 1000) {
			if found := lineOf(c.text, at[0]); found >= line-1 && found <= line+reach {
				line = found
				return true
			}
		}
		return false
	}
	anchor := unknownAnchor.FindStringSubmatch(message)
	switch {
	case anchor != nil:
		line = lineOf(c.text, max(0, bytes.Index(c.text, []byte("*"+anchor[1]))))
		message = "an alias (*) with no anchor: put a value that starts with * in quotes"
	case strings.Contains(message, "exceeded max depth"):
		message = tooDeep
	case strings.Contains(message, "control characters"):
		near(controlByte, len(c.text))
	case strings.Contains(message, "tab character") && near(tabIndent, len(c.text)) || near(tabIndent, 1):
		message = "a tab in the indentation: YAML allows only spaces"
	case near(templateMark, 1):
		message = unrendered + ": {{ … }}"
	}
	return &lineError{line: c.line + line - 1, message: message}
}

// lineAt finds the line of a path in the chunk, or of as much of the path as exists.
func lineAt(c chunk, root *yaml.Node, path []string) int {
	if root == nil {
		return c.line
	}
	node, line := root, root.Line
	for _, step := range path {
		var next *yaml.Node
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			next, line = node.Content[i], node.Content[i].Line
		}
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == step {
				next, line = node.Content[i+1], node.Content[i].Line
			}
		}
		if node = next; node == nil {
			break
		}
	}
	return c.line + max(line, 1) - 1
}

// firstLine is the chunk's first line that is neither a marker nor a comment.
func firstLine(c chunk) int {
	number := c.line
	for line := range bytes.Lines(c.text) {
		if trimmed := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("---"))); len(trimmed) > 0 && trimmed[0] != '#' {
			break
		}
		number++
	}
	return number
}
