// Package tree works on decoded JSON. It is the one place where values have no static type.
package tree

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Value is nil, a bool, an int64, a float64, a string, a List or a Map.
type Value = any

// Map is a JSON object.
type Map = map[string]Value

// List is a JSON array.
type List = []Value

// Encode writes a value with sorted keys. Decoded JSON always encodes.
func Encode(v Value) []byte {
	data, _ := json.Marshal(v)
	return data
}

// Clone returns a deep copy.
func Clone(m Map) Map { return runtime.DeepCopyJSON(m) }

// Get returns the value at a path of map keys and list indexes, or nil.
func Get(v Value, path ...string) Value {
	for _, step := range path {
		switch node := v.(type) {
		case Map:
			v = node[step]
		case List:
			i, ok := index(node, step)
			if !ok {
				return nil
			}
			v = node[i]
		default:
			return nil
		}
	}
	return v
}

func index(list List, step string) (int, bool) {
	i, err := strconv.Atoi(step)
	return i, err == nil && i >= 0 && i < len(list)
}

// String returns the string at a path, or "".
func String(v Value, path ...string) string {
	s, _ := Get(v, path...).(string)
	return s
}

// MapAt returns the object at a path, or nil.
func MapAt(v Value, path ...string) Map {
	m, _ := Get(v, path...).(Map)
	return m
}

// ListAt returns the array at a path, or nil.
func ListAt(v Value, path ...string) List {
	l, _ := Get(v, path...).(List)
	return l
}

// Set stores a value, making the objects on the way. A nil value removes the field.
// Lists never grow or shrink.
func Set(root Value, value Value, path ...string) {
	step, rest := path[0], path[1:]
	switch node := root.(type) {
	case Map:
		switch {
		case len(rest) == 0 && value == nil:
			delete(node, step)
		case len(rest) == 0:
			node[step] = value
		default:
			if node[step] == nil && value != nil {
				node[step] = Map{}
			}
			Set(node[step], value, rest...)
		}
	case List:
		if i, ok := index(node, step); ok && len(rest) > 0 {
			Set(node[i], value, rest...)
		} else if ok && value != nil {
			node[i] = value
		}
	}
}

// DropNulls removes every null field.
func DropNulls(v Value) {
	switch node := v.(type) {
	case Map:
		for key, child := range node {
			if child == nil {
				delete(node, key)
			}
			DropNulls(child)
		}
	case List:
		for _, child := range node {
			DropNulls(child)
		}
	}
}

// IsZero reports whether Go's omitempty would leave the value out.
func IsZero(v Value) bool {
	switch node := v.(type) {
	case Map:
		return len(node) == 0
	case List:
		return len(node) == 0
	}
	return v == nil || reflect.ValueOf(v).IsZero()
}

// MergePatch returns the JSON merge patch (RFC 7386) that turns from into to.
func MergePatch(from, to Map) Map {
	patch := Map{}
	for key := range from {
		if _, kept := to[key]; !kept {
			patch[key] = nil
		}
	}
	for key, want := range to {
		wantMap, wantsMap := want.(Map)
		haveMap, hasMap := from[key].(Map)
		if wantsMap && hasMap {
			if inner := MergePatch(haveMap, wantMap); len(inner) > 0 {
				patch[key] = inner
			}
		} else if !reflect.DeepEqual(from[key], want) {
			patch[key] = want
		}
	}
	return patch
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// Pointer splits a JSON pointer (RFC 6901) into a path.
func Pointer(pointer string) []string {
	path := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, step := range path {
		path[i] = pointerEscapes.Replace(step)
	}
	return path
}

// Dotted writes a path as Kubernetes' errors do: spec.ports[0].name.
func Dotted(path []string) string {
	var b strings.Builder
	for _, step := range path {
		if _, err := strconv.Atoi(step); err == nil {
			b.WriteString("[" + step + "]")
			continue
		}
		if b.Len() > 0 {
			b.WriteByte('.')
		}
		b.WriteString(step)
	}
	return b.String()
}
