// Package measure finds out where a provider puts the fields of a card's
// structs. A provider builds those from whole words, so it has no Go struct to
// read offsets from. It runs its real code on marked values instead.
package measure

import (
	"bytes"
	"encoding/binary"

	"github.com/pureverbs/pureverbs/abi"
)

// A Sheet collects what a provider assumes, under the names of the kernel's driver.
// Its layouts have only the fields that the provider uses.
type Sheet struct {
	Layouts   []abi.Layout
	Constants []abi.Constant
}

// A Mark is a value that the provider wrote to a big-endian field, or read from it.
// It may be only the field's low bytes.
type Mark struct {
	field string
	size  int
	value uint64
}

// Field marks a field of up to 8 bytes. Of a longer one, value is the first 8.
func Field(name string, size int, value uint64) Mark { return Mark{name, size, value} }

// Struct records where each mark is in memory, which is one whole struct. A mark
// that is not there exactly once gets the offset -1, which matches no kernel.
func (s *Sheet) Struct(name string, memory []byte, marks ...Mark) {
	layout := abi.Layout{CName: name, Size: len(memory)}
	for _, m := range marks {
		value := bytes.TrimLeft(binary.BigEndian.AppendUint64(nil, m.value), "\x00")
		offset := -1
		if bytes.Count(memory, value) == 1 {
			offset = bytes.Index(memory, value) + len(value) - min(m.size, 8)
		}
		layout.Fields = append(layout.Fields, abi.Member{CName: m.field, Offset: offset, Size: m.size})
	}
	s.Layouts = append(s.Layouts, layout)
}

// Constant records the value that the provider has for one of the kernel's constants.
func (s *Sheet) Constant(name string, value uint64) {
	s.Constants = append(s.Constants, abi.Constant{CName: name, Value: value})
}
