package manifest

import (
	"errors"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"
)

// Revision orders the versions of a directory: an integer, a semantic version, or "" for none.
type Revision string

// ParseRevision takes the content of a revision file.
func ParseRevision(data []byte) (Revision, error) {
	text, err := Decode(data)
	if err != nil {
		return "", errors.New(err.Message)
	}
	revision := Revision(strings.TrimSpace(string(text)))
	if _, valid := revision.version(); !valid {
		return "", errors.New("must hold an integer or a semantic version, such as 42 or 1.4.0")
	}
	return revision, nil
}

// version reads the integer N as N.0.0.
func (r Revision) version() (semver.Version, bool) {
	if number, err := strconv.ParseUint(string(r), 10, 64); err == nil {
		return semver.Version{Major: number}, true
	}
	version, err := semver.ParseTolerant(string(r))
	return version, err == nil && r != "" && len(r) <= 128
}

// OlderThan counts no revision as older than any.
func (r Revision) OlderThan(other Revision) bool {
	mine, valid := r.version()
	theirs, otherValid := other.version()
	return otherValid && (!valid || mine.LT(theirs))
}
