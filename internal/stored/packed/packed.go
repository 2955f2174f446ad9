// Package packed compresses what is kept in Secrets.
package packed

import (
	"bytes"
	"compress/gzip"
	"io"
)

// MaxBytes is the most that Unpack returns.
const MaxBytes = 64 << 20

// Pack returns the data gzipped.
func Pack(data []byte) []byte {
	var packed bytes.Buffer
	// Writing to a buffer cannot fail.
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

// Unpack is the reverse of Pack.
func Unpack(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, MaxBytes))
}
