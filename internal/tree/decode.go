package tree

import (
	"errors"
	"io"
	"slices"
	"strconv"

	jsoniter "github.com/json-iterator/go"
)

// errMalformed stands in for the decoder's own message, which quotes the input.
var errMalformed = errors.New("not a JSON object")

// Decode parses a JSON object as Kubernetes does, keeping integers exact, only faster.
// Fields with one of the skipped names are left out of the top level and of the metadata.
func Decode(data []byte, skipped ...string) (Map, error) {
	iter := jsoniter.ConfigDefault.BorrowIterator(data)
	defer jsoniter.ConfigDefault.ReturnIterator(iter)
	if iter.WhatIsNext() != jsoniter.ObjectValue {
		return nil, errMalformed
	}
	m := readMap(iter, skipped)
	if iter.Error != nil && !errors.Is(iter.Error, io.EOF) {
		return nil, errMalformed
	}
	return m, nil
}

func readMap(iter *jsoniter.Iterator, skipped []string) Map {
	m := Map{}
	iter.ReadMapCB(func(iter *jsoniter.Iterator, key string) bool {
		switch {
		case slices.Contains(skipped, key):
			iter.Skip()
		case key == "metadata" && iter.WhatIsNext() == jsoniter.ObjectValue:
			m[key] = readMap(iter, skipped)
		default:
			m[key] = readValue(iter)
		}
		return iter.Error == nil
	})
	return m
}

func readValue(iter *jsoniter.Iterator) Value {
	switch iter.WhatIsNext() {
	case jsoniter.ObjectValue:
		return readMap(iter, nil)
	case jsoniter.ArrayValue:
		list := List{}
		iter.ReadArrayCB(func(iter *jsoniter.Iterator) bool {
			list = append(list, readValue(iter))
			return iter.Error == nil
		})
		return list
	case jsoniter.NumberValue:
		text := string(iter.ReadNumber())
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
		fraction, _ := strconv.ParseFloat(text, 64)
		return fraction
	default:
		return iter.Read()
	}
}
