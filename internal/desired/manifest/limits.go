package manifest

import (
	"bytes"
	"errors"
	"fmt"
)

// The parser's limits.
const (
	maxObjects = 100_000
	maxDepth   = 200
	// maxDocumentValues keeps the parser's tree within a few hundred MiB.
	maxDocumentValues = 1_000_000
	// maxAliasBytes bounds what the aliases of one file expand to.
	maxAliasBytes = 16 << 20
)

var (
	tooManyObjects = fmt.Sprintf("more than %d objects", maxObjects)
	tooManyValues  = fmt.Sprintf("a document with more than %d values: split it", maxDocumentValues)
	tooManyAliases = fmt.Sprintf("its aliases expand to more than %d MiB", maxAliasBytes>>20)
	tooDeep        = fmt.Sprintf("nested more than %d levels deep", maxDepth)
)

func overLimit(line int, message string) *LineError {
	return &LineError{Line: line, Message: message, OverLimit: true}
}

// EstimateObjects counts without parsing, so that a huge input is refused quickly. An object may
// repeat one or two of these keys, but seldom all three.
func EstimateObjects(text []byte) int {
	count := func(key string) int { return bytes.Count(text, []byte(key+":")) + bytes.Count(text, []byte(key+`":`)) }
	return min(count("apiVersion"), count("kind"), count("metadata"))
}

// estimateValues is an upper bound on a document's values, within a factor of two.
func estimateValues(text []byte) int {
	if len(text) < maxDocumentValues {
		return 0
	}
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte(","))
}

// CheckCount fails for more objects than a directory may have.
func CheckCount(objects int) error {
	if objects > maxObjects {
		return errors.New(tooManyObjects)
	}
	return nil
}
