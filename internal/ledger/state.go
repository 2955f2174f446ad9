package ledger

// State is a ledger as a pass found it.
type State struct {
	Ledger
	// Exists is false until the set's first ledger is stored.
	Exists bool
	// Encoded is the stored ledger's Encode.
	Encoded string
	// Unreadable says why the ledger cannot be trusted, and Unwritable why the last save was refused.
	Unreadable, Unwritable error
}

// Fault says why the ledger cannot be used, or is nil.
func (s State) Fault() error {
	if s.Unreadable != nil {
		return s.Unreadable
	}
	return s.Unwritable
}
