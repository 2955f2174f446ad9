package manifest

import "fmt"

// Origin is a place in the directory.
type Origin struct {
	Addon string
	// File is relative to the directory.
	File string
	// Line is 0 when the whole file is meant.
	Line int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Problem is something wrong at a place.
type Problem struct {
	Origin
	Message string
}

// LineError is an error in a text whose file is not known yet.
type LineError struct {
	// Line counts from 1, and is 0 when the whole text is meant.
	Line    int
	Message string
	// OverLimit is true when the text may be valid, but is too costly to parse.
	OverLimit bool
}

func (e *LineError) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

func errorAt(line int, format string, args ...any) *LineError {
	return &LineError{Line: line, Message: fmt.Sprintf(format, args...)}
}
