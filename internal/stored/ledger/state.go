package ledger

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrElsewhere keeps a set from getting a second ledger.
var ErrElsewhere = errors.New("the set's ledger is in another namespace")

// State is a ledger as a pass found it.
type State struct {
	Ledger
	// Exists is false until the set's first ledger is stored.
	Exists bool
	// Guessed is true when there is none here, and its usual place may not be read.
	Guessed bool
	// Encoded is the stored ledger's Encode.
	Encoded string
	// Unreadable says why the ledger cannot be trusted, and Unwritable why the last save failed.
	Unreadable, Unwritable error
}

// Fault says why the ledger cannot be used, or is nil.
func (s State) Fault() error {
	if s.Unreadable != nil {
		return s.Unreadable
	}
	return s.Unwritable
}

// Transient is true when the last save failed in a way that may end with nobody's help.
func (s State) Transient() bool {
	err := s.Unwritable
	return err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) &&
		!apierrors.IsBadRequest(err) && !apierrors.IsRequestEntityTooLargeError(err)
}
