package manifest

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/shape"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// fieldError never quotes a value, which may be a Secret's.
type fieldError struct {
	path    []string
	message string
}

var placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{\w+.*\}|\$\(\w+\)|^\$\w+$|__[A-Z][A-Z_]+__`)

func isPlaceholder(text string) bool {
	return strings.ContainsAny(text, "{$_") && placeholder.MatchString(text)
}

// checkIdentity finds what keeps a document from naming an object at all.
func checkIdentity(fields tree.Map) *fieldError {
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		value, name := tree.Get(fields, path...), tree.Dotted(path)
		text, isText := value.(string)
		switch {
		case value != nil && !isText:
			return &fieldError{path, name + " must be text: put it in quotes"}
		case text == "" && name == "metadata.name" && tree.String(fields, "metadata", "generateName") != "":
			return &fieldError{path, "metadata.name is missing: a generated name cannot be kept equal to a manifest"}
		case text == "" && name == "metadata.name" && tree.String(fields, "kind") == AddonKind:
			return &fieldError{[]string{"apiVersion"}, "an Addon document has apiVersion: " + AddonAPIVersion}
		case text == "" && name != "metadata.namespace":
			return &fieldError{path, name + " is missing"}
		case isPlaceholder(text):
			return &fieldError{path, name + " holds " + unrendered}
		case name != "apiVersion" && (strings.ContainsAny(text, "/%") || text == "." || text == ".."):
			return &fieldError{path, name + " may not hold / or %"}
		}
	}
	if _, err := schema.ParseGroupVersion(tree.String(fields, "apiVersion")); err != nil {
		return &fieldError{[]string{"apiVersion"}, "apiVersion must be VERSION or GROUP/VERSION"}
	}
	return nil
}

// fieldErrors keeps one error of each sort: the first by path, so that messages do not vary.
type fieldErrors struct {
	invalid, unknown *fieldError
	// hasVariables is true when a value may have come from a variable.
	hasVariables bool
}

func keep(slot **fieldError, path []string, format string) {
	if *slot == nil || slices.Compare(path, (*slot).path) < 0 {
		*slot = &fieldError{slices.Clone(path), fmt.Sprintf(format, tree.Dotted(path))}
	}
}

var expected = map[shape.Form]string{
	shape.Struct: "a map", shape.Map: "a map", shape.List: "a list", shape.Bool: "true or false, without quotes",
	shape.Number: "a number, without quotes", shape.String: "text", shape.Bytes: "base64 text", shape.Quantity: "a quantity such as 100m or 64Mi",
}

func (f *fieldErrors) check(value tree.Value, s shape.Shape, path []string) {
	if value == nil || s.Form == shape.Unknown || len(path) == 1 && path[0] == "status" {
		return
	}
	var fits bool
	switch node := value.(type) {
	case tree.Map:
		fits = s.Form == shape.Struct || s.Form == shape.Map
		if fits {
			for name, child := range node {
				field, known := s.Field(name)
				if !known {
					keep(&f.unknown, append(path, name), "unknown field %q")
				}
				f.check(child, field, append(path, name))
			}
		}
	case tree.List:
		fits = s.Form == shape.List
		if fits {
			for i, child := range node {
				f.check(child, s.Element(), append(path, strconv.Itoa(i)))
			}
		}
	case string:
		fits = textFits(node, s, path)
		if (!fits || neverFreeText(path)) && isPlaceholder(node) {
			keep(&f.invalid, path, "%s holds "+unrendered)
			return
		}
	case bool:
		fits = s.Form == shape.Bool
	default:
		fits = s.Form == shape.Number || s.Form == shape.Quantity
	}
	switch {
	case fits:
	case s.Form == shape.String && f.hasVariables:
		keep(&f.invalid, path, "%s must be text: put the value in quotes, in the variables file if it is a variable")
	case s.Form == shape.String:
		keep(&f.invalid, path, "%s must be text: put the value in quotes")
	default:
		keep(&f.invalid, path, "%s must be "+expected[s.Form])
	}
}

// checkSecretKeys does not quote a bad key, since a slip such as "password: x" in an env file puts the value there.
func (f *fieldErrors) checkSecretKeys(fields tree.Map) {
	if kindOf(fields).GroupKind() != object.Secret {
		return
	}
	for _, section := range []string{"data", "stringData"} {
		for key := range tree.MapAt(fields, section) {
			if len(validation.IsConfigMapKey(key)) > 0 {
				f.invalid = &fieldError{[]string{section}, section + " has a key that is not valid: use letters, digits, '-', '_' and '.' (it is not shown, since it may hold a value)"}
			}
		}
	}
}

func textFits(text string, s shape.Shape, path []string) bool {
	switch s.Form {
	case shape.Bytes:
		_, err := base64.StdEncoding.DecodeString(text)
		// A caBundle is often a placeholder that a controller replaces.
		return err == nil || path[len(path)-1] == "caBundle"
	case shape.Quantity:
		_, err := resource.ParseQuantity(strings.TrimSpace(text))
		return err == nil
	default:
		return s.Form == shape.String
	}
}

// neverFreeText is true where braces can only be a mistake. Elsewhere they may be a
// program's own templates, as in alert rules.
func neverFreeText(path []string) bool {
	last := len(path) - 1
	return last >= 2 && (path[last] == "image" && strings.HasSuffix(path[last-2], "ontainers") || path[last] == "clusterIP" || path[last-1] == "labels") ||
		last == 1 && path[1] == "clusterIP"
}
