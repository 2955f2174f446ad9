package kustomize

import (
	"errors"
	"io/fs"

	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// This file is how a build gets at its files, which only the parent can open.

// question asks where a location leads and, with Read, for its content.
type question struct {
	Location string
	Read     bool
}

type answer struct {
	Location string
	IsFolder bool
	Data     []byte
	Failure  *readError
}

// readError keeps what a build needs to know of an error.
type readError struct {
	// Reason is Message without the path.
	Message, Reason    string
	Absent, Unfinished bool
}

func (e *readError) Error() string { return e.Message }

func (e *readError) Is(target error) bool { return e.Absent && target == fs.ErrNotExist }

func (q question) answerFrom(inputs *source.Inputs) (a answer) {
	location, info, err := inputs.Resolve(q.Location)
	if err == nil {
		a.Location, a.IsFolder = location, info.IsDir()
	}
	if err == nil && q.Read {
		a.Data, err = inputs.ReadFile(q.Location)
	}
	if err != nil {
		a.Failure = &readError{err.Error(), source.Reason(err), errors.Is(err, fs.ErrNotExist), errors.Is(err, source.ErrBeingWritten)}
	}
	return a
}
