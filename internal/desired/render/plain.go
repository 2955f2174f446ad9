package render

import (
	"errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// renderPlain hands on a YAML or JSON file as it is.
func renderPlain(file source.File, previous output) output {
	content, err := file.ReadIfChanged(previous.stamp)
	switch {
	case errors.Is(err, source.ErrBeingWritten) && previous.stream != nil:
		return previous
	case err != nil:
		return output{stream: manifest.FailedStream(file.Origin, source.Reason(err))}
	case content.Changed:
		return output{stream: manifest.NewStream(file.Origin, content.Data), stamp: content.Stamp}
	}
	return output{stream: previous.stream, stamp: content.Stamp}
}

// renderBeside keeps no text that has no Addon document in it.
func renderBeside(file source.File, previous output) output {
	out := renderPlain(file, previous)
	if out.stream.HasText() && !out.stream.Declares() {
		out.stream = manifest.NewStream(file.Origin, []byte("# no Addon document"))
	}
	return out
}
