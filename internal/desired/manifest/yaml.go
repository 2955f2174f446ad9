package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/tree"
)

const unrendered = "a template that was never rendered"

// yamlDecoder builds JSON values from a YAML 1.2 parser's nodes, which have line numbers and
// unexpanded aliases. Scalars are read by kubectl's own library, which is YAML 1.1.
type yamlDecoder struct {
	// repeated is told of each repeated key, of which the last counts. If it is nil, one is an error.
	repeated func(*LineError)
	// anyYAML is true for a text that need not hold manifests.
	anyYAML bool
	// textKeys reads a key such as n or on as it is written.
	textKeys bool
	// mayBeJSON is true where kubectl would read a document in braces as JSON.
	mayBeJSON bool

	chunk      chunk
	aliasBytes int
	inAlias    int
}

// identityKeys are repeated at the top only where two manifests have run together.
var identityKeys = sets.New("apiVersion", "kind", "metadata")

// YAMLDocument is one document of a YAML text, which need not be a manifest.
type YAMLDocument struct {
	Value tree.Value
	Text  []byte
}

// YAMLDocuments decodes a text within the parser's limits. It ends after the first error.
func YAMLDocuments(text Text) iter.Seq2[YAMLDocument, *LineError] {
	return func(yield func(YAMLDocument, *LineError) bool) {
		decoder := &yamlDecoder{repeated: func(*LineError) {}, anyYAML: true}
		for _, c := range splitYAML(text) {
			if estimateValues(c.text) > maxDocumentValues {
				yield(YAMLDocument{}, overLimit(c.line, tooManyValues))
				return
			}
			value, err := decoder.decode(c)
			if !yield(YAMLDocument{value, c.text}, err) || err != nil {
				return
			}
		}
	}
}

func parseNode(c chunk) (*yaml.Node, *LineError) {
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
		return nil, yamlError(c, err)
	}
	if len(root.Content) == 0 {
		return &yaml.Node{Kind: yaml.ScalarNode}, nil
	}
	return root.Content[0], nil
}

func (d *yamlDecoder) decode(c chunk) (tree.Value, *LineError) {
	root, err := parseNode(c)
	if err != nil {
		return nil, err
	}
	// These end a line in YAML and not in JSON, so a string that holds one would silently change.
	if d.mayBeJSON && root.Style&yaml.FlowStyle != 0 {
		if at := bytes.IndexAny(c.text, "\u0085\u2028\u2029"); at >= 0 {
			return nil, errorAt(c.line+lineOf(c.text, at)-1, `a Unicode line break, which YAML and JSON read differently: write it as \u0085, \u2028 or \u2029`)
		}
	}
	d.chunk = c
	return d.value(root, 0)
}

func (d *yamlDecoder) line(node *yaml.Node) int { return d.chunk.line + node.Line - 1 }

func (d *yamlDecoder) errorAt(node *yaml.Node, message string) *LineError {
	return &LineError{Line: d.line(node), Message: message}
}

func (d *yamlDecoder) value(node *yaml.Node, depth int) (tree.Value, *LineError) {
	if depth > maxDepth {
		return nil, overLimit(d.line(node), tooDeep)
	}
	if d.inAlias > 0 {
		const nodeCost = 32
		d.aliasBytes += nodeCost + len(node.Value)
		if d.aliasBytes > maxAliasBytes {
			return nil, overLimit(d.line(node), tooManyAliases)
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
			var err *LineError
			if list[i], err = d.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return d.scalar(node)
	}
}

func (d *yamlDecoder) mapping(node *yaml.Node, depth int) (tree.Value, *LineError) {
	result := make(tree.Map, len(node.Content)/2)
	var merged sets.Set[string]
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		value, err := d.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if merged == nil {
				merged = sets.New[string]()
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
		if _, taken := result[key]; taken && !merged.Has(key) {
			if err := d.repeatedKey(d.line(keyNode), key, depth == 0); err != nil {
				return nil, err
			}
		}
		merged.Delete(key)
		result[key] = value
	}
	return result, nil
}

// repeatedKey returns an error, or gives a warning.
func (d *yamlDecoder) repeatedKey(line int, key string, atTop bool) *LineError {
	if d.repeated == nil || atTop && !d.anyYAML && identityKeys.Has(key) {
		return errorAt(line, "duplicate key %q (is a --- missing?)", key)
	}
	d.repeated(errorAt(line, "duplicate key %q; the last value counts", key))
	return nil
}

// mergeInto does as kubectl does: a merge overrides the keys written before it.
func mergeInto(result tree.Map, value tree.Value, merged sets.Set[string]) bool {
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
			result[key] = child
			merged.Insert(key)
		}
	}
	return true
}

func (d *yamlDecoder) key(node *yaml.Node, depth int) (string, *LineError) {
	if node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 {
		return "", d.errorAt(node, unrendered+": {{ … }}")
	}
	if d.textKeys && node.Kind == yaml.ScalarNode {
		return node.Value, nil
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

func (d *yamlDecoder) scalar(node *yaml.Node) (tree.Value, *LineError) {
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
