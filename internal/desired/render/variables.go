package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// variablesReading is one look at the variables files and the secrets that they name.
type variablesReading struct {
	manifest.Variables
	problems, warnings []manifest.Problem
	interest           source.Interest
	// onlyOnHost gives the file of each variable that the directory's own file does not list.
	onlyOnHost map[string]string
	// unfinished is true when one of the files is being written.
	unfinished bool
	snapshot   source.Snapshot
}

// readVariables lays the files on the host over the directory's own.
func readVariables(snapshot source.Snapshot, onHost []string) *variablesReading {
	v := &variablesReading{snapshot: snapshot, onlyOnHost: map[string]string{}, Variables: manifest.Variables{ByName: map[string]manifest.Variable{}}}
	// definedIn gives the file that a secret's relative path starts from.
	definedIn := map[string]source.File{}
	add := func(name string, file source.Named, err error) {
		for variable, value := range v.parse(name, file, err) {
			if _, known := v.ByName[variable]; !known && name != source.VariablesFile {
				v.onlyOnHost[variable] = name
			}
			v.ByName[variable], definedIn[variable] = value, file.File
		}
	}
	if root := snapshot.Root; root.FS != nil {
		own, err := root.Sibling(source.VariablesFile)
		v.interest.Add(own.Interest)
		if !errors.Is(err, fs.ErrNotExist) {
			add(source.VariablesFile, own, err)
		}
	}
	for _, name := range onHost {
		file, err := snapshot.OnHost(name)
		v.interest.Add(file.Interest)
		add(name, file, err)
	}
	for name, variable := range v.ByName {
		if variable.File != "" {
			v.ByName[name] = v.readSecret(variable.File, definedIn[name])
		}
	}
	return v
}

func (v *variablesReading) parse(name string, file source.Named, err error) map[string]manifest.Variable {
	var text manifest.Text
	if err == nil {
		text, _, err = file.ReadText(source.Stamp{})
	}
	// It is most likely being written, and without it the cluster would get the directory's defaults.
	if err == nil && name != source.VariablesFile && len(bytes.TrimSpace(text)) == 0 {
		err = errors.New("the file is blank; if that is meant, write {} in it")
	}
	if err != nil {
		v.fail(name, err)
		return nil
	}
	variables, invalid := manifest.ParseVariables(text)
	if invalid != nil {
		v.fail(name, invalid)
	}
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		if value := variables[variable]; value.LosesDigits() {
			v.warnings = append(v.warnings, manifest.Problem{Origin: manifest.Origin{File: name}, Message: fmt.Sprintf(
				"%s is the number %v where it stands alone, and not %s; put a version in quotes", variable, value.Value, value.Text)})
		}
	}
	return variables
}

func (v *variablesReading) fail(name string, err error) {
	v.problems, v.Unusable = append(v.problems, *problemIn(manifest.Origin{File: name}, err)), name+" cannot be read"
	v.unfinished = v.unfinished || errors.Is(err, source.ErrBeingWritten)
}

func (v *variablesReading) readSecret(name string, definedIn source.File) manifest.Variable {
	find := definedIn.Sibling
	if filepath.IsAbs(name) {
		find = v.snapshot.OnHost
	}
	file, err := find(name)
	v.interest.Add(file.Interest)
	var data []byte
	if err == nil {
		data, err = file.Read()
	}
	v.unfinished = v.unfinished || errors.Is(err, source.ErrBeingWritten)
	value := string(data)
	// The line end after a single line is the editor's, or echo's.
	if line := strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r"); !strings.Contains(line, "\n") {
		value = line
	}
	switch {
	case err != nil:
		return manifest.Variable{File: name, Unusable: fmt.Sprintf("%s: %s", name, source.Reason(err))}
	case value == "":
		return manifest.Variable{File: name, Unusable: name + " is empty"}
	case !utf8.ValidString(value):
		return manifest.Variable{File: name, Unusable: name + " is not UTF-8 text; keep it in base64"}
	}
	return manifest.Variable{File: name, Value: value, Text: value}
}

// warnOfUnusedVariables is for a misspelt name, which would leave the directory's default in force.
func (r *Renderer) warnOfUnusedVariables(declared map[string]*declaration) {
	// What cannot be read may use any of them.
	if len(r.VariablesFiles) == 0 || len(r.arranged.problems) > 0 {
		return
	}
	unused := maps.Clone(r.reading.onlyOnHost)
	use := func(references manifest.References) {
		for name := range references.Names() {
			delete(unused, name)
		}
	}
	for i, file := range r.snapshot.Files {
		if stream := r.outputs[i].stream; stream != nil && declared[file.Origin.Addon] != nil {
			use(stream.References())
		}
	}
	for _, chart := range r.charts {
		if chart.unreadable != nil {
			return
		}
		for _, file := range chart.valuesFiles {
			use(file.references)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		r.arranged.warnings = append(r.arranged.warnings, manifest.Problem{Origin: manifest.Origin{File: unused[name]}, Message: fmt.Sprintf(
			"no enabled Addon uses the variable %s, and %s does not list it; check its spelling", name, source.VariablesFile)})
	}
}
