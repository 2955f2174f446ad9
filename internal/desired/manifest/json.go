package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// splitJSON cuts a stream of JSON values apart.
func splitJSON(text []byte) ([]chunk, *LineError) {
	var chunks []chunk
	stream := json.NewDecoder(bytes.NewReader(text))
	for line, counted := 1, 0; ; {
		var raw json.RawMessage
		err := stream.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return chunks, nil
		}
		if err != nil {
			return nil, jsonError(text, int(stream.InputOffset()))
		}
		start := int(stream.InputOffset()) - len(raw)
		line += bytes.Count(text[counted:start], []byte("\n"))
		counted = start
		chunks = append(chunks, chunk{raw, line})
	}
}

// quotedInput is what the JSON parser's messages tell of the text, which may be a Secret's.
var quotedInput = regexp.MustCompile(` '(\\.[^']*|[^'])'| in literal .*`)

// jsonError parses the broken value by itself, since only then is the offset exact.
func jsonError(text []byte, start int) *LineError {
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(text[start:], new(json.RawMessage)), &syntax) {
		return errorAt(lineOf(text, start), "not valid JSON")
	}
	return syntaxError("JSON", lineOf(text, max(0, start+int(syntax.Offset)-1)), quotedInput.ReplaceAllString(syntax.Error(), ""))
}

func (p parser) decodeJSON(c chunk) (tree.Value, *LineError) {
	var value tree.Value
	duplicates, err := strictjson.UnmarshalStrict(c.text, &value, strictjson.DisallowDuplicateFields)
	switch {
	case err != nil:
		return nil, errorAt(c.line, "not valid JSON: a number is out of range")
	case deeperThan(value, maxDepth):
		return nil, overLimit(c.line, tooDeep)
	case len(duplicates) == 0:
		return value, nil
	}
	// As for every problem in a document, the line comes from the YAML parser's nodes.
	root, _ := parseNode(c)
	for _, duplicate := range duplicates {
		var field strictjson.FieldError
		if errors.As(duplicate, &field) {
			path := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return strings.ContainsRune(".[]", r) })
			if err := (&yamlDecoder{repeated: p.repeated}).repeatedKey(lineAt(c, root, path), field.FieldPath(), len(path) == 1); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}

func deeperThan(value tree.Value, levels int) bool {
	if levels < 0 {
		return true
	}
	switch node := value.(type) {
	case tree.Map:
		for _, child := range node {
			if deeperThan(child, levels-1) {
				return true
			}
		}
	case tree.List:
		for _, child := range node {
			if deeperThan(child, levels-1) {
				return true
			}
		}
	}
	return false
}
