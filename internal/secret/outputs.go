package secret

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// names are the fields that identify something. No secret can enter them, and programs read them.
var names = sets.New("Set", "Directory", "Revision", "Addon", "File", "Group", "Kind", "Namespace", "Name", "Command", "Whitelist")

// Hide masks in place every text of a result, so that a new field is masked without anyone thinking of it.
// Constants, whose types have names, are left alone.
func Hide[T any](m *Mask, result *T) {
	if !m.empty() {
		m.hide(reflect.ValueOf(result))
	}
}

func (m *Mask) hide(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		m.hide(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			m.hide(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !names.Has(field.Name) {
				m.hide(value)
			}
		}
	case reflect.String:
		if v.Type() == reflect.TypeFor[string]() {
			v.SetString(m.Text(v.String()))
		}
	default:
	}
}

// Objects is the only way in which an object is shown. It masks two versions, of which either may be nil. Of a Secret only the keys are left. Where a
// field now holds a secret, what it held before is hidden too: that may be one that this process never knew.
func (m *Mask) Objects(before, after tree.Map) (tree.Map, tree.Map) {
	before, after = hideSecret(before, nil), hideSecret(after, before)
	if m.empty() {
		return before, after
	}
	replaces := replacements(after, m.field)
	maskedBefore := rewrite(before, placeOf(before), func(field, text string) string {
		if replaces(field, text) != "" {
			return "(hidden, former value)"
		}
		return m.field(field, text)
	})
	return tree.MapAt(maskedBefore), tree.MapAt(rewrite(after, placeOf(after), m.field))
}

// Former returns what an object held where its next version holds a secret.
func (m *Mask) Former(before, after tree.Map) (values []string) {
	replaces := replacements(after, m.literal)
	rewrite(before, placeOf(before), func(field, text string) string {
		if masked := replaces(field, text); masked != "" {
			prefix, suffix := masked[:strings.Index(masked, Hidden)], masked[strings.LastIndex(masked, Hidden)+len(Hidden):]
			values = append(values, strings.TrimSuffix(strings.TrimPrefix(text, prefix), suffix))
		}
		return text
	})
	return values
}

// replacements returns a function that gives the masked text by which an object has replaced an earlier one, or "".
func replacements(after tree.Map, mask func(field, text string) string) func(field, text string) string {
	now, secrets := sets.New[string](), map[string]string{}
	rewrite(after, placeOf(after), func(field, text string) string {
		now.Insert(text)
		if masked := mask(field, text); masked != text {
			secrets[field] = masked
		}
		return text
	})
	return func(field, text string) string {
		if now.Has(text) {
			return ""
		}
		return secrets[field]
	}
}

// rewrite copies a value with each text replaced. A field is a path without the indexes of lists, which may shift.
func rewrite(value tree.Value, field string, replace func(field, text string) string) tree.Value {
	switch node := value.(type) {
	case string:
		return replace(field, node)
	case tree.List:
		list := slices.Clone(node)
		for i, item := range node {
			list[i] = rewrite(item, field, replace)
		}
		return list
	case tree.Map:
		if node == nil {
			return node
		}
		fields := make(tree.Map, len(node))
		for key, child := range node {
			fields[replace(field+"/", key)] = rewrite(child, field+"/"+key, replace)
		}
		return fields
	case nil:
		return nil
	}
	if text := scalarText(value); replace(field+notText, text) != text {
		return replace(field+notText, text)
	}
	return value
}

// notText ends the field of a number or a truth value. It is hidden only by its origin: a secret may be 1.
const notText = "\x00"

func (m *Mask) literal(field, text string) string {
	if strings.HasSuffix(field, notText) {
		return text
	}
	return m.Text(text)
}
