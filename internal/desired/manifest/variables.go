package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/addonmanager/addon-manager/internal/tree"
)

const (
	referenceMark = "${vars."
	secretInName  = " may not hold a secret variable, since names are shown everywhere"
	maxLocated    = 100
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	// reference also matches one that is escaped, or is never closed.
	reference = regexp.MustCompile(`\$?\$\{vars\.([^{}\s]*)(\}?)`)
)

// Variable is the value of one name.
type Variable struct {
	// Value is a bool, a number or a string, and Text is how it was written.
	Value tree.Value
	Text  string
	// File is set for a secret, whose value is that file's content.
	File string
	// Unusable says why it has no value.
	Unusable string
}

// LosesDigits is true for a number such as the version 1.10, which is 1.1 wherever it keeps its type.
func (v Variable) LosesDigits() bool {
	number, isFloat := v.Value.(float64)
	return isFloat && strings.HasSuffix(v.Text, "0") && strings.TrimRight(v.Text, "0") == fmt.Sprint(number)
}

// Variables are not changed once they are shared, so a pointer stands for one version.
type Variables struct {
	ByName map[string]Variable
	// Unusable says why no name can be trusted: a file that might have set it cannot be read.
	Unusable string
}

// Equal reports whether both give the same values and errors.
func (v *Variables) Equal(other *Variables) bool {
	return other != nil && v.Unusable == other.Unusable && maps.Equal(v.ByName, other.ByName)
}

// ParseVariables reads a variables file. It leaves the files of secrets to the caller.
func ParseVariables(text Text) (map[string]Variable, *LineError) {
	variables := map[string]Variable{}
	err := parser{textKeys: true}.eachMap(text, "a map of names to values", func(d document, fields tree.Map) *LineError {
		written := scalarsOf(d.nodes())
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			variable, problem := variableOf(fields[name], written[name], name)
			if problem != "" {
				return errorAt(d.line([]string{name}), "%s", problem)
			}
			variables[name] = variable
		}
		return nil
	})
	return variables, err
}

// scalarsOf returns by key how a map's plain values were written.
func scalarsOf(mapping *yaml.Node) map[string]string {
	written := map[string]string{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if value := cmp.Or(pair[1].Alias, pair[1]); value.Kind == yaml.ScalarNode {
			written[pair[0].Value] = value.Value
		}
	}
	return written
}

func variableOf(value tree.Value, written, name string) (_ Variable, problem string) {
	if !variableName.MatchString(name) {
		return Variable{}, fmt.Sprintf("the name %q must be letters, digits, _ and -, and start with a letter or _", name)
	}
	switch typed := value.(type) {
	case nil:
		return Variable{Unusable: `it has no value; write "" for an empty text`}, ""
	case string:
		return Variable{Value: typed, Text: typed}, ""
	case tree.Map, tree.List:
		if file := tree.String(typed, "file"); file != "" && len(tree.MapAt(typed)) == 1 {
			return Variable{File: file}, ""
		}
		return Variable{}, name + " must be text, a number, true or false, or {file: PATH}: a variable cannot add structure"
	}
	// Inside a longer text, the version 1.10 must not become 1.1.
	return Variable{Value: value, Text: cmp.Or(written, fmt.Sprint(value))}, ""
}

// ParseValues reads a values file, and returns its documents with the variables replaced.
func ParseValues(text Text, variables *Variables) (documents []tree.Map, written Written, _ *LineError) {
	likeHelm := parser{onlyYAML: true, repeated: func(*LineError) {}}
	err := likeHelm.eachMap(text, "a map of values", func(d document, fields tree.Map) *LineError {
		documents = append(documents, fields)
		written.Add(variables.describe(fields))
		return d.substitute(fields, variables)
	})
	return documents, written, err
}

func (p parser) eachMap(text Text, expected string, use func(document, tree.Map) *LineError) *LineError {
	return p.each(text, func(d document, value tree.Value) *LineError {
		fields, isMap := value.(tree.Map)
		switch {
		case value == nil:
			return nil
		case !isMap:
			return errorAt(d.line(nil), "expected %s", expected)
		}
		return use(d, fields)
	})
}

// substitution replaces the references of one document in place. It goes on after an error, and keeps the first.
type substitution struct {
	*Variables
	document
	// names are the fields that name an object.
	names    []string
	failures int
	err      *LineError
}

func (d document) substitute(fields tree.Map, variables *Variables, names ...string) *LineError {
	s := &substitution{Variables: variables, document: d, names: names}
	s.value(fields, nil)
	return s.err
}

func (s *substitution) fail(path []string, written, message string) {
	// In a block of text, the reference may be many lines below its key.
	line := s.line(path)
	below := strings.SplitN(string(s.chunk.text), "\n", max(line-s.chunk.line, 0)+1)
	if before, _, found := strings.Cut(below[len(below)-1], written); found {
		line += strings.Count(before, "\n")
	}
	if s.err == nil || line < s.err.Line {
		s.err = &LineError{Line: line, Message: message}
	}
}

func (s *substitution) value(value tree.Value, path []string) tree.Value {
	switch node := value.(type) {
	case string:
		text := s.text(node, path)
		if name, found := strings.CutPrefix(node, referenceMark); found && strings.HasSuffix(name, "}") {
			if whole := s.ByName[strings.TrimSuffix(name, "}")].Value; whole != nil {
				return whole
			}
		}
		return text
	case tree.List:
		for i, item := range node {
			node[i] = s.value(item, append(path, strconv.Itoa(i)))
		}
	case tree.Map:
		s.mapping(node, path)
	}
	return value
}

func (s *substitution) mapping(node tree.Map, path []string) {
	renamed := tree.Map{}
	for _, key := range slices.Sorted(maps.Keys(node)) {
		at := append(slices.Clip(path), key)
		value, name := s.value(node[key], at), s.text(key, at)
		if _, taken := renamed[name]; taken {
			s.fail(at, key, fmt.Sprintf("duplicate key %q, once the variables are replaced", key))
		}
		renamed[name] = value
	}
	clear(node)
	maps.Copy(node, renamed)
}

func (s *substitution) text(text string, path []string) string {
	if !strings.Contains(text, referenceMark) {
		return text
	}
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		if strings.HasPrefix(written, "$$") {
			return written[1:]
		}
		name, closed := strings.CutSuffix(written[len(referenceMark):], "}")
		variable, defined := s.ByName[name]
		var problem string
		switch {
		case !closed || !variableName.MatchString(name):
			problem = "a reference must be ${vars.NAME}; write $${vars. for the text itself"
		case s.Unusable != "":
			problem = fmt.Sprintf("the variable %s is not known, since %s", name, s.Unusable)
		case !defined:
			problem = fmt.Sprintf("the variable %s is not defined; add it to .vars.yaml or a --vars file", name)
		case variable.Unusable != "":
			problem = fmt.Sprintf("the variable %s cannot be used: %s", name, variable.Unusable)
		case variable.File != "" && slices.Contains(s.names, tree.Dotted(path)):
			problem = tree.Dotted(path) + secretInName
		default:
			return variable.Text
		}
		// Finding a line is slow, and a document may have any number of references.
		if s.failures++; s.failures <= maxLocated {
			s.fail(path, written, problem)
		}
		return written
	})
}

// Secrets returns by name the secret variables that have a value. The receiver may be nil.
func (v *Variables) Secrets() map[string]string {
	if v == nil || v.Unusable != "" {
		return nil
	}
	secrets := map[string]string{}
	for name, variable := range v.ByName {
		if variable.File != "" && variable.Unusable == "" {
			secrets[name] = variable.Text
		}
	}
	return secrets
}
