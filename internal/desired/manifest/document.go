package manifest

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/schema/shape"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// parser says how a text is read.
type parser struct {
	from       Origin
	transforms []Transform
	// onlyYAML is for what Helm reads.
	onlyYAML bool
	// repeated and textKeys are as in yamlDecoder.
	repeated func(*LineError)
	textKeys bool
	// generated is true for a kustomization's output, and rendered for a chart's.
	generated, rendered bool
}

// each decodes one document after another, up to the first error.
func (p parser) each(text []byte, use func(document, tree.Value) *LineError) *LineError {
	chunks, decode, err := p.split(text)
	if err != nil {
		return err
	}
	for _, c := range chunks {
		if estimateValues(c.text) > maxDocumentValues {
			return overLimit(c.line, tooManyValues)
		}
		value, err := decode(c)
		if err != nil {
			return err
		}
		d := document{parser: p, chunk: c, nodes: sync.OnceValue(func() *yaml.Node {
			root, _ := parseNode(c)
			return root
		})}
		if err := use(d, value); err != nil {
			return err
		}
	}
	return nil
}

// manifests returns all of a file's manifests, or the first thing that is wrong with it.
func (p parser) manifests(text []byte) (manifests []*Manifest, _ *LineError) {
	err := p.each(text, func(d document, value tree.Value) (err *LineError) {
		if isAddonDocument(value) && !p.rendered {
			return nil
		}
		if fields, isMap := value.(tree.Map); isMap {
			for _, transform := range p.transforms {
				if err := transform.apply(&d, fields); err != nil {
					return err
				}
			}
		}
		manifests, err = d.collect(manifests, value, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return manifests, nil
}

// split goes by the file's extension. JSON that is saved as .yaml is read as YAML.
func (p parser) split(text []byte) ([]chunk, func(chunk) (tree.Value, *LineError), *LineError) {
	if !p.onlyYAML && strings.EqualFold(path.Ext(p.from.File), ".json") {
		chunks, err := splitJSON(text)
		return chunks, p.decodeJSON, err
	}
	return splitYAML(text), (&yamlDecoder{repeated: p.repeated, textKeys: p.textKeys, mayBeJSON: !p.onlyYAML}).decode, nil
}

// document is one decoded chunk. Its nodes are parsed again only when a line is asked for.
type document struct {
	parser
	chunk chunk
	nodes func() *yaml.Node
	// written is set before variables are replaced.
	written      Written
	hasVariables bool
}

func (d document) line(path []string) int {
	if len(path) == 0 {
		return firstLine(d.chunk)
	}
	return lineAt(d.chunk, d.nodes(), path)
}

func kindOf(document tree.Map) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(tree.String(document, "apiVersion"), tree.String(document, "kind"))
}

// collect appends the manifest at a path, or the items of the List there.
func (d document) collect(manifests []*Manifest, value tree.Value, at []string) ([]*Manifest, *LineError) {
	fields, isMap := value.(tree.Map)
	if value == nil || isMap && len(fields) == 0 {
		return manifests, nil
	}
	if !isMap {
		return nil, errorAt(d.line(at), "not a Kubernetes object: expected a map with apiVersion, kind and metadata")
	}
	kind := tree.String(fields, "kind")
	items, hasItems := fields["items"]
	if kind != "List" && (!hasItems || !strings.HasSuffix(kind, "List")) {
		m, err := d.manifest(fields, at)
		return append(manifests, m), err
	}
	list, isList := items.(tree.List)
	if !hasItems || items != nil && !isList {
		return nil, errorAt(d.line(at), "a %s needs a list of items", kind)
	}
	for i, item := range list {
		if typed, isMap := item.(tree.Map); isMap && typed["kind"] == nil && typed["apiVersion"] == nil {
			typed["apiVersion"], typed["kind"] = fields["apiVersion"], strings.TrimSuffix(kind, "List")
		}
		var err *LineError
		if manifests, err = d.collect(manifests, item, slices.Concat(at, []string{"items", strconv.Itoa(i)})); err != nil {
			return nil, err
		}
	}
	return manifests, nil
}

func (d document) manifest(fields tree.Map, at []string) (*Manifest, *LineError) {
	if isAddonDocument(fields) {
		return nil, errorAt(d.line(at), "an Addon document cannot be in a List or a chart")
	}
	if d.rendered {
		nameHook(fields)
	}
	if invalid := checkIdentity(fields); invalid != nil {
		return nil, errorAt(d.line(slices.Concat(at, invalid.path)), "%s", invalid.message)
	}
	from := d.from
	from.Line = d.line(at)
	locate := func(f *fieldError) *Problem {
		if f == nil {
			return nil
		}
		return &Problem{Origin{from.Addon, from.File, d.line(slices.Concat(at, f.path))}, f.message}
	}
	found := fieldErrors{hasVariables: d.hasVariables}
	found.check(fields, shape.Of(kindOf(fields)), make([]string, 0, 16))
	found.checkSecretKeys(fields)
	if found.invalid != nil {
		keepOnlyIdentity(fields)
	}
	m, err := newManifest(fields, from)
	if err != nil {
		return nil, errorAt(from.Line, "%v", err)
	}
	m.Invalid, m.UnknownField = locate(found.invalid), locate(found.unknown)
	m.written = d.written
	return m, nil
}

// keepOnlyIdentity leaves of the metadata what still says which object is meant and what it succeeds.
func keepOnlyIdentity(fields tree.Map) {
	metadata := tree.MapAt(fields, "metadata")
	kept := tree.Map{"name": metadata["name"], "namespace": metadata["namespace"]}
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range tree.MapAt(metadata, section) {
			tree.Set(kept, fmt.Sprint(value), section, key)
		}
	}
	fields["metadata"] = kept
}
