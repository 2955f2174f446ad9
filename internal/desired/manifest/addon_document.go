package manifest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// The identity of an Addon document.
const (
	AddonAPIVersion = object.Prefix + "v1"
	AddonKind       = "Addon"
)

// maxReleaseName is Helm's limit.
const maxReleaseName = 53

// AddonDocument is what an Addon document says, with its defaults filled in.
type AddonDocument struct {
	From Origin
	// Chart has no name unless the addon has one.
	Chart       Path
	ValuesFiles []Path
	Values      tree.Map
	// ValuesWritten describes Values.
	ValuesWritten Written
	// Release is "" unless the document names it.
	Release string
	// Namespace is "" for that of the set.
	Namespace string
	Mode      object.Mode
	Disabled  bool
	After     []string
	Prune     []string
	// Rollback is nil if the document does not say.
	Rollback *bool
	Restarts bool
}

// Path is a file or folder that an Addon document names, relative to itself.
type Path struct {
	Name string
	At   Origin
}

// declaresAddon finds an Addon document even in a text that cannot be parsed.
var declaresAddon = regexp.MustCompile(`apiVersion["']?\s*:[\s\x{a0}]*["']?` + object.Prefix)

func isAddonDocument(value tree.Value) bool {
	return strings.HasPrefix(tree.String(value, "apiVersion"), object.Prefix)
}

// declared is a stream's Addon documents with some variables.
type declared struct {
	variables *Variables
	documents []*AddonDocument
	problem   *Problem
}

// AddonDocuments returns the stream's Addon documents, the same ones while the variables are. With a problem, they are incomplete.
func (s *Stream) AddonDocuments(variables *Variables) ([]*AddonDocument, *Problem) {
	if s.declared != nil && s.declared.variables == variables {
		return s.declared.documents, s.declared.problem
	}
	found := &declared{variables: variables}
	err := s.parser().each(s.source, func(d document, value tree.Value) *LineError {
		if !isAddonDocument(value) {
			return nil
		}
		document, err := readAddonDocument(d, tree.MapAt(value), variables)
		if s.generated {
			document.From.Line, document.Chart.At.Line = 0, 0
		}
		found.documents = append(found.documents, document)
		return err
	})
	if err != nil {
		found.problem = s.locate(err)
	}
	s.declared = found
	return found.documents, found.problem
}

// addonReader keeps the first error, so that the fields can be read one after another.
type addonReader struct {
	document
	fields tree.Map
	err    *LineError
}

var addonFields = []string{"after", "chart", "enabled", "mode", "namespace", "prune", "release", "restartOnConfigChange", "rollback", "values", "valuesFiles"}

// readAddonDocument returns what it could read even with an error, since the files that are named are no manifests.
func readAddonDocument(d document, fields tree.Map, variables *Variables) (*AddonDocument, *LineError) {
	written := variables.describe(fields["values"])
	undefined := d.substitute(fields, variables, "namespace", "release")
	r := &addonReader{document: d, fields: fields}
	r.checkFields()
	s := &AddonDocument{
		From: r.origin(), Chart: Path{r.text("chart"), r.origin("chart")}, Release: r.text("release"), Namespace: r.text("namespace"),
		Mode: object.Mode(r.text("mode")), After: r.list("after"), Prune: r.list("prune"),
		Values: typed[tree.Map](r, "a map", "values"), ValuesWritten: written, Disabled: fields["enabled"] == false,
	}
	typed[bool](r, "true or false", "enabled")
	s.Restarts = typed[bool](r, "true or false", "restartOnConfigChange")
	if fields["rollback"] != nil {
		s.Rollback = new(typed[bool](r, "true or false", "rollback"))
	}
	for i, name := range r.list("valuesFiles") {
		s.ValuesFiles = append(s.ValuesFiles, Path{name, r.origin("valuesFiles", strconv.Itoa(i))})
	}
	r.fillDefaults(s)
	r.checkValues(s)
	switch {
	case undefined == nil:
		return s, r.err
	case s.Disabled:
		// An addon that is off in this cluster may use variables that only other clusters have.
		return s, nil
	}
	return s, undefined
}

func (r *addonReader) origin(path ...string) Origin {
	return Origin{r.from.Addon, r.from.File, r.line(path)}
}

func (r *addonReader) fail(message string, path ...string) {
	if r.err == nil {
		r.err = &LineError{Line: r.line(path), Message: message}
	}
}

func (r *addonReader) checkFields() {
	if tree.String(r.fields, "apiVersion") != AddonAPIVersion || tree.String(r.fields, "kind") != AddonKind {
		r.fail(fmt.Sprintf("an Addon document has apiVersion: %s and kind: %s", AddonAPIVersion, AddonKind))
	}
	for _, name := range slices.Sorted(maps.Keys(r.fields)) {
		if !slices.Contains(addonFields, name) && name != "apiVersion" && name != "kind" && name != "metadata" {
			r.fail(fmt.Sprintf("unknown field %q; an Addon document has %s", name, strings.Join(addonFields, ", ")), name)
		}
	}
	// kustomize demands a name, and adds more metadata of its own.
	for _, name := range slices.Sorted(maps.Keys(typed[tree.Map](r, "a map", "metadata"))) {
		if name != "name" && !r.generated {
			r.fail(fmt.Sprintf("unknown field %q; an Addon document's fields are all at its top", "metadata."+name), "metadata", name)
		}
	}
}

// typed returns the zero value for a field that is absent or null.
func typed[T string | bool | tree.Map | tree.List](r *addonReader, expected string, path ...string) T {
	value := tree.Get(r.fields, path...)
	result, fits := value.(T)
	if !fits && value != nil {
		r.fail(tree.Dotted(path)+" must be "+expected, path...)
	}
	return result
}

func (r *addonReader) text(path ...string) string {
	text := typed[string](r, "text", path...)
	// An empty chart would silently remove all of its objects.
	if _, given := r.fields[path[0]]; given && text == "" {
		r.fail(tree.Dotted(path)+" is empty", path...)
	}
	return text
}

// list also takes one text with commas, as the annotations and flags do.
func (r *addonReader) list(field string) (items []string) {
	if text, isText := r.fields[field].(string); isText {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	}
	for i := range typed[tree.List](r, "a list, or [] for none", field) {
		items = append(items, r.text(field, strconv.Itoa(i)))
	}
	return items
}

func (r *addonReader) fillDefaults(s *AddonDocument) {
	if s.Mode == object.NoMode {
		s.Mode = object.Reconcile
	}
	if s.Chart.Name != "" && r.fields["prune"] == nil {
		s.Prune = []string{"all"}
	}
}

func (r *addonReader) checkValues(s *AddonDocument) {
	if s.Mode != object.Reconcile && s.Mode != object.EnsureExists {
		r.fail("mode must be Reconcile or EnsureExists", "mode")
	}
	if s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		r.fail("namespace must be at most 63 lower-case letters, digits and inner dashes", "namespace")
	}
	if err := CheckReleaseName(s.Release); s.Release != "" && err != nil {
		r.fail(err.Error(), "release")
	}
	if err := CheckWhitelist(s.Prune); err != nil {
		r.fail(err.Error(), "prune")
	}
	if strings.Contains(s.Chart.Name, "://") {
		r.fail("chart must be a local archive or folder, since nothing is fetched; get it with helm pull", "chart")
	}
	for _, field := range []string{"release", "values", "valuesFiles"} {
		if r.fields[field] != nil && s.Chart.Name == "" {
			r.fail(field+" needs a chart", field)
		}
	}
}

// CheckReleaseName applies Helm's rule.
func CheckReleaseName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > maxReleaseName {
		return fmt.Errorf("the release name %q must be at most %d lower-case letters, digits, inner dashes and dots; set release", name, maxReleaseName)
	}
	return nil
}
