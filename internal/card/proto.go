package card

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// unknownFields is the member that carries a message's unknown protobuf fields
// through the rules, which so treat them like any member outside the schema.
const unknownFields = "(unknown protobuf fields)"

// maxProtoFields bounds memory: two bytes of protobuf can make a whole object.
const maxProtoFields = 1 << 16

var (
	protoCardShape = message(append(slices.Clone(cardShape.fields), field{"signatures", 13, listOf(message(
		textField("protected", 1, required), textField("signature", 2, required), field{"header", 3, &shape{kind: freeKind}, 0},
	)), 0})...)

	goAlwaysWrites = []string{"streaming", "pushNotifications"}

	errMalformedProto = errors.New("it is malformed protobuf")
)

// entryShape is how protobuf writes one entry of a map.
func entryShape(element *shape) *shape {
	return message(textField("key", 1, required), field{"value", 2, element, required})
}

// A protoReader turns a protobuf card into its JSON form. It refuses what a
// decoder would merge or overwrite.
type protoReader struct {
	// likeGo writes optional fields as the Go SDK does, which cannot tell unset
	// from false or empty: always if in goAlwaysWrites, else only with a value.
	likeGo       bool
	dropsUnknown bool

	fields int // read so far
}

func (r *protoReader) message(encoded []byte, s *shape) (object, error) {
	members := object{}
	var unknown []byte
	for len(encoded) > 0 {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 || !number.IsValid() || wireType == protowire.StartGroupType {
			return nil, errMalformedProto
		}
		if r.fields++; r.fields > maxProtoFields {
			return nil, fmt.Errorf("it has more than %d fields", maxProtoFields)
		}
		if i := slices.IndexFunc(s.fields, func(f field) bool { return f.number == number }); i < 0 {
			unknown = append(unknown, encoded[:size]...)
		} else if err := r.field(members, s.fields[i], encoded[:size]); err != nil {
			return nil, err
		}
		encoded = encoded[size:]
	}
	if s.oneOf && len(members) > 1 {
		return nil, errors.New("it sets two fields of a oneof")
	}
	for _, f := range s.fields {
		value, present := members[f.name]
		always := f.traits&required != 0 || r.likeGo && slices.Contains(goAlwaysWrites, f.name)
		switch {
		case !present && always:
			members[f.name] = emptyValue(f.shape.kind)
		case !always && r.likeGo && f.traits&optional != 0 && isDefault(value, f.shape.kind):
			delete(members, f.name)
		}
	}
	if unknown != nil && !r.dropsUnknown {
		members[unknownFields] = unknown
	}
	return members, nil
}

func emptyValue(k kind) any {
	switch k {
	case textKind:
		return ""
	case flagKind:
		return false
	case listKind:
		return []any{}
	default:
		return object{}
	}
}

// field adds one occurrence of f, with its tag, to members.
func (r *protoReader) field(members object, f field, encoded []byte) error {
	_, wireType, tagSize := protowire.ConsumeTag(encoded)
	if isFlag := f.shape.kind == flagKind; isFlag && wireType != protowire.VarintType || !isFlag && wireType != protowire.BytesType {
		return fmt.Errorf("%q has the wrong wire type", f.name)
	}
	earlier, repeated := members[f.name]
	switch encoded = encoded[tagSize:]; f.shape.kind {
	case listKind:
		element, err := r.value(encoded, f.shape.element)
		list, _ := earlier.([]any)
		members[f.name] = append(list, element)
		return err
	case mapKind:
		value, err := r.value(encoded, entryShape(f.shape.element))
		entry, _ := value.(object)
		key, _ := entry["key"].(string)
		entries, ok := earlier.(object)
		if !ok {
			entries = object{}
		}
		_, repeated = entries[key]
		entries[key], members[f.name] = entry["value"], entries
		if err != nil {
			return err
		}
	default:
		var err error
		if members[f.name], err = r.value(encoded, f.shape); err != nil {
			return err
		}
	}
	if repeated {
		return fmt.Errorf("it repeats %q, or a key of it", f.name)
	}
	return nil
}

// value reads what follows a tag, and is known to be whole.
func (r *protoReader) value(encoded []byte, s *shape) (any, error) {
	if s.kind == flagKind {
		number, _ := protowire.ConsumeVarint(encoded)
		return number != 0, nil
	}
	content, _ := protowire.ConsumeBytes(encoded)
	switch s.kind {
	case textKind:
		if !utf8.Valid(content) {
			return nil, errors.New("it has text that is not UTF-8")
		}
		return string(content), nil
	case freeKind:
		var free structpb.Struct
		// Each level of JSON is a Struct, a map entry and a Value.
		if (proto.UnmarshalOptions{RecursionLimit: 3 * maxDepth}).Unmarshal(content, &free) != nil {
			return nil, errMalformedProto
		}
		text, err := protojson.Marshal(&free)
		return json.RawMessage(text), err
	default:
		return r.message(content, s)
	}
}
