package render

import (
	"errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// renderPlain hands on a YAML or JSON file as it is.
func renderPlain(file source.File, previous output) output {
	text, content, err := file.ReadText(previous.stamp)
	switch {
	case errors.Is(err, source.ErrBeingWritten) && previous.stream != nil:
		return previous
	case err != nil:
		return output{stream: manifest.FailedStream(*problemIn(file.Origin, err)), stamp: content.Stamp}
	case content.Changed:
		return output{stream: manifest.NewStream(file.Origin, text), stamp: content.Stamp}
	}
	return output{stream: previous.stream, stamp: content.Stamp}
}

// renderBeside keeps no text that has no Addon document in it.
func renderBeside(file source.File, previous output) output {
	out := renderPlain(file, previous)
	if out.stream.HasText() && !out.stream.Declares() {
		out.stream = manifest.NewStream(file.Origin, manifest.Text("# no Addon document"))
	}
	return out
}

// problemIn describes a failure to read or to parse a file.
func problemIn(file manifest.Origin, err error) *manifest.Problem {
	if invalid, found := errors.AsType[*manifest.LineError](err); found {
		file.Line = invalid.Line
		return &manifest.Problem{Origin: file, Message: invalid.Message}
	}
	return &manifest.Problem{Origin: file, Message: source.Reason(err)}
}
