// Package packed compresses what is kept in Secrets.
package packed

import (
	"bytes"
	"compress/gzip"
	"io"
	"sync"
)

// MaxBytes is the most that Unpack returns.
const MaxBytes = 64 << 20

// writers are reused, since each takes about a megabyte.
var writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Pack returns the data gzipped.
func Pack(data []byte) []byte {
	var packed bytes.Buffer
	writer := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	writer.Reset(&packed)
	// Writing to a buffer cannot fail.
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
