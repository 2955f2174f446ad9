package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/addonmanager/addon-manager/internal/parallel"
)

// Stream is the documents of one file, or of one build. It is parsed at most once, and then
// keeps only the result.
type Stream struct {
	origin Origin
	// generated is true for text that nobody sees, whose line numbers would mislead.
	generated      bool
	blank, hasText bool

	// source is kept if the text holds references or an Addon document, and so depends on the variables.
	source     Text
	references References
	declares   bool
	// transforms are applied to this stream's documents.
	transforms []Transform
	// derived and declared are the last results of With and AddonDocuments.
	derived  *Stream
	declared *declared

	parsing sync.Once
	text    []byte
	// objects is an estimate until the text is parsed.
	objects   int
	manifests []*Manifest
	problem   *Problem
	warnings  []Problem
}

// NewStream takes the text of a file.
func NewStream(origin Origin, text Text) *Stream {
	s := &Stream{origin: origin}
	s.setText(text)
	return s
}

// GeneratedStream takes the output of a build. Its problems have no line numbers.
// With a blank input, it may lack objects as a blank file does.
func GeneratedStream(origin Origin, text Text, blankInput bool) *Stream {
	s := &Stream{origin: origin, generated: true}
	s.setText(text)
	s.blank = blankInput
	return s
}

// FailedStream stands for a file that could not be read, or a build that failed.
func FailedStream(problem Problem) *Stream {
	return &Stream{origin: Origin{Addon: problem.Addon, File: problem.File}, problem: &problem}
}

// HasText is false for a file that is blank, or could not be read as text.
func (s *Stream) HasText() bool { return s.hasText }

// References are those of its text.
func (s *Stream) References() References { return s.references }

// Declares reports whether the text may hold an Addon document.
func (s *Stream) Declares() bool { return s.declares }

// Failed reports whether the stream is known to be unusable.
func (s *Stream) Failed() bool { return s.problem != nil }

// MayHoldSecret is false for a parsed stream that is known to have none.
func (s *Stream) MayHoldSecret() bool {
	return s.problem != nil || len(s.text) > 0 || slices.ContainsFunc(s.manifests, (*Manifest).IsSecret)
}

// Fault says why a parsed stream may lack something, or is nil.
func (s *Stream) Fault() *Problem {
	if s.blank {
		return &Problem{s.origin, "the file is blank"}
	}
	// A file that is cut short often still parses.
	if i := slices.IndexFunc(s.manifests, func(m *Manifest) bool { return m.Invalid != nil }); i >= 0 {
		return s.manifests[i].Invalid
	}
	return s.problem
}

func (s *Stream) setText(text Text) {
	s.objects = EstimateObjects(text)
	if s.objects > maxObjects {
		s.fail(overLimit(0, tooManyObjects))
		return
	}
	s.text, s.blank = text, len(bytes.TrimSpace(text)) == 0
	s.hasText = !s.blank
	s.references, s.declares = text.References(), declaresAddon.Match(text)
	if s.references.Any() || s.declares {
		s.source = text
	}
}

func (s *Stream) fail(err *LineError) {
	s.problem, s.objects = s.locate(err), 0
}

func (s *Stream) locate(err *LineError) *Problem {
	problem := &Problem{s.origin, err.Message}
	if !s.generated {
		problem.Line = err.Line
	}
	return problem
}

func (s *Stream) parser() parser {
	return parser{from: s.origin, transforms: s.transforms, generated: s.generated, repeated: func(*LineError) {}}
}

func (s *Stream) parse() {
	const mostWarnings = 20
	p := s.parser()
	p.repeated = func(warning *LineError) {
		if len(s.warnings) < mostWarnings {
			s.warnings = append(s.warnings, *s.locate(warning))
		}
	}
	manifests, err := p.manifests(s.text)
	s.text, s.manifests, s.objects = nil, manifests, len(manifests)
	if err != nil {
		s.fail(err)
	}
	if s.generated {
		for _, m := range manifests {
			m.dropLines()
		}
	}
}

// Parse parses in parallel the streams that are not parsed yet. What is wrong with one stream
// stays with it; the error says that together they hold too many objects.
func Parse(streams []*Stream) error {
	if err := checkObjectCount(streams); err != nil {
		return err
	}
	pending := slices.DeleteFunc(slices.Clone(streams), func(s *Stream) bool { return len(s.text) == 0 })
	parallel.For(len(pending), 1, func(i int) { pending[i].parsing.Do(pending[i].parse) })
	return checkObjectCount(streams)
}

func checkObjectCount(streams []*Stream) error {
	total := 0
	for _, s := range streams {
		total += s.objects
		if total > maxObjects {
			return fmt.Errorf("%s, counted up to %s", tooManyObjects, s.origin.File)
		}
	}
	return nil
}
