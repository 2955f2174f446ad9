package manifest

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// lineError is a fault at a line of the file, counted from 1. Line 0 is the whole file.
type lineError struct {
	line    int
	message string
}

func errorAt(line int, format string, args ...any) *lineError {
	return &lineError{line: line, message: fmt.Sprintf(format, args...)}
}

func lineOf(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// toText turns a file as an editor saved it into UTF-8 with plain line ends.
func toText(data []byte) ([]byte, *lineError) {
	if order, wide := utf16Order(data); wide {
		if len(data)%2 != 0 {
			return nil, errorAt(0, "the UTF-16 text is cut short")
		}
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return nil, errorAt(0, "not valid UTF-16: %v", err)
		}
	}
	const byteOrderMark = "\uFEFF"
	data = bytes.TrimLeft(data, byteOrderMark)
	// A mark at the start of a line is left by joining files.
	for _, pair := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n" + byteOrderMark, "\n"}} {
		if bytes.Contains(data, []byte(pair[0])) {
			data = bytes.ReplaceAll(data, []byte(pair[0]), []byte(pair[1]))
		}
	}
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, errorAt(lineOf(data, at), "holds a NUL byte: it is binary, or was not written whole")
	}
	if !utf8.Valid(data) {
		return nil, errorAt(lineOf(data, firstInvalid(data)), "not valid UTF-8: save the file as UTF-8")
	}
	return data, nil
}

func utf16Order(data []byte) (order unicode.Endianness, wide bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

func firstInvalid(data []byte) int {
	at := 0
	for at < len(data) {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		at += size
	}
	return at
}

// chunk is the text of one document.
type chunk struct {
	text []byte
	// line is where the text starts in the file.
	line int
}

// splitYAML cuts at the document markers, and leaves out documents that hold only comments.
func splitYAML(text []byte) []chunk {
	var chunks []chunk
	start, startLine, offset, number, filled := 0, 1, 0, 1, false
	for line := range bytes.Lines(text) {
		content := line
		if opens, closes := isMarker(line, "---"), isMarker(line, "..."); opens || closes {
			if filled {
				chunks = append(chunks, chunk{text[start:offset], startLine})
			}
			start, startLine, filled, content = offset, number, false, line[3:]
			if closes {
				start += 3
			}
		}
		if !filled {
			trimmed := bytes.TrimSpace(content)
			filled = len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML"))
		}
		offset += len(line)
		number++
	}
	if filled {
		chunks = append(chunks, chunk{text[start:], startLine})
	}
	return chunks
}

func isMarker(line []byte, marker string) bool {
	rest, found := bytes.CutPrefix(line, []byte(marker))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n')
}

// estimateObjects counts without parsing, so that a huge input is refused quickly. An object may
// repeat one or two of these keys, but seldom all three.
func estimateObjects(text []byte) int {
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
