package manifest

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func lineOf(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// Text is UTF-8 with plain line ends. All that parses takes one, so that nothing else deals with encodings.
type Text []byte

// Decode takes a file as an editor saved it.
func Decode(data []byte) (Text, *LineError) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, errorAt(0, "cannot be decoded (%v): save the file as UTF-8", err)
	}
	if endsMidCharacter(data, text) {
		return nil, errorAt(0, "the UTF-16 text is cut short")
	}
	const byteOrderMark = "\uFEFF"
	text = bytes.TrimLeft(text, byteOrderMark)
	// A mark at the start of a line is left by joining files.
	for _, pair := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n" + byteOrderMark, "\n"}} {
		if bytes.Contains(text, []byte(pair[0])) {
			text = bytes.ReplaceAll(text, []byte(pair[0]), []byte(pair[1]))
		}
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, errorAt(lineOf(text, at), "holds a NUL byte: it is binary, partly written, or UTF-16 with no byte-order mark; save the file as UTF-8")
	}
	if !utf8.Valid(text) {
		return nil, errorAt(lineOf(text, firstInvalid(text)), "not valid UTF-8: save the file as UTF-8")
	}
	return text, nil
}

// endsMidCharacter finds what the decoder hides: for half a character it writes U+FFFD, and no error.
func endsMidCharacter(data, text []byte) bool {
	endsWith := func(suffix string) bool { return bytes.HasSuffix(data, []byte(suffix)) }
	written := endsWith("\uFFFD") || len(data)%2 == 0 && (endsWith("\xfd\xff") || endsWith("\xff\xfd"))
	return !written && bytes.HasSuffix(text, []byte("\uFFFD"))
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
