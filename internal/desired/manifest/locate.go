package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlErrorStart = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor  = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// yamlError gives the parser's message at its line in the file.
func yamlError(c chunk, err error) *LineError {
	message, line := err.Error(), c.line
	if match := yamlErrorStart.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		if number, err := strconv.Atoi(match[1]); err == nil {
			line += number - 1
		}
	}
	// Only this message quotes the text, which may be a Secret's. It comes with no line.
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		line += lineOf(c.text, max(0, bytes.Index(c.text, []byte("*"+anchor[1])))) - 1
		message = "an alias (*) with no anchor: put a value that starts with * in quotes"
	}
	return syntaxError("YAML", line, message)
}

func syntaxError(format string, line int, message string) *LineError {
	if strings.Contains(message, "exceeded max depth") {
		return overLimit(line, tooDeep)
	}
	return errorAt(line, "not valid %s: %s", format, message)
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
		if next == nil {
			break
		}
		node = next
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
