package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// unknownFields is the part of a stored JSON object that our types have no place for. It is
// never changed once it is built, so copies of a Ledger share it.
type unknownFields struct {
	// own is sorted by name.
	own []member
	// nested is keyed by the known field, or the map key, that leads to more of them.
	nested map[string]*unknownFields
}

// member keeps its value as text, so that numbers stay exact.
type member struct {
	name  string
	value json.RawMessage
}

// findUnknown returns nil when a type holds all of the data. It does not look into lists,
// whose elements have no key by which to find them again.
func findUnknown(t reflect.Type, data json.RawMessage) *unknownFields {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var values map[string]json.RawMessage
	if t.Kind() != reflect.Struct && t.Kind() != reflect.Map || json.Unmarshal(data, &values) != nil {
		return nil
	}
	found := &unknownFields{nested: map[string]*unknownFields{}}
	for name, value := range values {
		knownName, knownType := lookUp(t, name)
		if knownType == nil {
			compact, _ := json.Marshal(value)
			found.own = append(found.own, member{name, compact})
		} else if inner := findUnknown(knownType, value); inner != nil {
			found.nested[knownName] = inner
		}
	}
	if len(found.own) == 0 && len(found.nested) == 0 {
		return nil
	}
	slices.SortFunc(found.own, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	return found
}

// lookUp returns the name under which a map or struct writes a member and its type, or a nil
// type. Like encoding/json, it ignores the case of a field's name.
func lookUp(t reflect.Type, name string) (string, reflect.Type) {
	if t.Kind() == reflect.Map {
		return name, t.Elem()
	}
	for _, field := range reflect.VisibleFields(t) {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		written := cmp.Or(tag, field.Name)
		if field.IsExported() && !field.Anonymous && tag != "-" && strings.EqualFold(written, name) {
			return written, field.Type
		}
	}
	return "", nil
}

// addTo appends the unknown fields to an encoded object, and to the nested ones that it still has.
func (u *unknownFields) addTo(data json.RawMessage) json.RawMessage {
	if u == nil || !bytes.HasPrefix(data, []byte("{")) {
		return data
	}
	out := []byte("{")
	for i, m := range append(membersOf(data), u.own...) {
		if i > 0 {
			out = append(out, ',')
		}
		name, _ := json.Marshal(m.name)
		out = append(append(out, name...), ':')
		out = append(out, u.nested[m.name].addTo(m.value)...)
	}
	return append(out, '}')
}

// membersOf splits an object that json.Marshal wrote, and keeps the order.
func membersOf(data json.RawMessage) []member {
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, _ = decoder.Token()
	var members []member
	for decoder.More() {
		token, _ := decoder.Token()
		var m member
		m.name, _ = token.(string)
		_ = decoder.Decode(&m.value)
		members = append(members, m)
	}
	return members
}
