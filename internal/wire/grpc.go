package wire

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// FrameHeaderSize is the flag byte and the length before a gRPC message.
	FrameHeaderSize = 5
	// TenantPeekSize is how much of a gRPC request is read before authentication.
	TenantPeekSize = 4 << 10
)

var errMalformedProto = errors.New("the protobuf message is malformed")

// RouteGRPC returns the call that a path under [GRPCPrefix] names. The error
// is set if it names none.
func RouteGRPC(head Head, path string) (*Call, *Error) {
	c := NewCall(GRPC, head)
	name := strings.TrimPrefix(path, GRPCPrefix)
	row := rowNamed(GRPC, name)
	if row == nil || head.verb != row.Verbs[0] {
		return c, MethodNotFound.Errorf("unknown method %.80q", name)
	}
	c.setRow(row)
	return c, nil
}

// FrameSize is the length of a frame, header included, given its header.
func FrameSize(header []byte) int64 {
	return FrameHeaderSize + int64(binary.BigEndian.Uint32(header[1:FrameHeaderSize]))
}

func frameHeader(length int) []byte {
	return binary.BigEndian.AppendUint32(make([]byte, 1, FrameHeaderSize), uint32(length))
}

func frame(message []byte) []byte { return append(frameHeader(len(message)), message...) }

// unframe returns the one uncompressed message in body.
func unframe(body []byte) ([]byte, *Error) {
	switch {
	case len(body) < FrameHeaderSize || int64(len(body)) < FrameSize(body):
		return nil, ParseError.Errorf("the gRPC frame is incomplete")
	case body[0] != 0:
		return nil, errCompressedFrame
	case int64(len(body)) > FrameSize(body):
		return nil, InvalidRequest.Errorf("a second message follows the first: send exactly one")
	}
	return body[FrameHeaderSize:], nil
}

var errCompressedFrame = InvalidRequest.Errorf("compressed gRPC messages are refused: turn compression off")

// PeekTenant returns the tenant in the start of a request body, or "". It only
// selects an agent: the tenant that [Call.Read] finds must be the same.
func (c *Call) PeekTenant(start []byte) (string, *Error) {
	if len(start) < FrameHeaderSize {
		return "", ParseError.Errorf("the gRPC frame is incomplete")
	}
	if start[0] != 0 {
		return "", errCompressedFrame
	}
	for rest := start[FrameHeaderSize:]; len(rest) > 0; {
		f, ok := nextProtoField(rest)
		if !ok {
			break
		}
		if f.number == c.row.Params.withRole(RoleTenant).Number && f.kind == protowire.BytesType {
			return string(f.value), nil
		}
		rest = rest[len(f.raw):]
	}
	return "", nil
}

func (c *Call) readGRPC() (err *Error) {
	if c.Body, err = unframe(c.Body); err != nil {
		return err
	}
	return c.readProto(c.Body, append(make([]*Field, 0, 5), c.row.Params))
}

// readProto refuses a field that comes twice, where decoders would keep the
// last scalar or merge the submessages.
func (c *Call) readProto(message []byte, path []*Field) *Error {
	if err := c.enter(path); err != nil {
		return err
	}
	var seen uint64
	for len(message) > 0 {
		found, ok := nextProtoField(message)
		if !ok {
			return ParseError.Errorf("%v", errMalformedProto)
		}
		message = message[len(found.raw):]
		f := path[len(path)-1].numbered(found.number)
		if f == nil {
			continue
		}
		if seen&(1<<f.Number) != 0 && !f.Repeated {
			return InvalidParams.Errorf("duplicate field %s", f.snake)
		}
		seen |= 1 << f.Number
		var err *Error
		switch {
		case f.isNumber() && found.kind == protowire.VarintType:
			number, _ := protowire.ConsumeVarint(found.value)
			err = c.take(f, strconv.FormatUint(number, 10))
		case f.isNumber() || found.kind != protowire.BytesType:
			err = InvalidParams.Errorf("%s has the wrong wire type", f.snake)
		case f.isObject():
			err = c.readProto(found.value, append(path, f))
		default:
			err = c.take(f, string(found.value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type protoField struct {
	number protowire.Number
	kind   protowire.Type
	raw    []byte // with its tag
	value  []byte // without its tag and length
}

// nextProtoField refuses groups, which proto3 lacks and which nest without a length.
func nextProtoField(message []byte) (protoField, bool) {
	number, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 || !number.IsValid() || kind == protowire.StartGroupType {
		return protoField{}, false
	}
	size := protowire.ConsumeFieldValue(number, kind, message[tagSize:])
	if size < 0 {
		return protoField{}, false
	}
	f := protoField{number, kind, message[:tagSize+size], message[tagSize : tagSize+size]}
	if kind == protowire.BytesType {
		f.value, _ = protowire.ConsumeBytes(f.value)
	}
	return f, true
}

func appendBytes(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// SetTenant gives a gRPC call the agent's own tenant in place of the one that
// selected the agent.
func (c *Call) SetTenant(own string) error {
	if own == c.Tenant {
		return nil
	}
	c.Tenant = own
	set := func(shape *Field, role Role) func([]byte) ([]byte, error) {
		return func(message []byte) ([]byte, error) { return setText(protoCodec{}, message, shape.withRole(role), own) }
	}
	if c.innerTenant != "" {
		if err := c.editParams(c.webhookPath, set(c.webhookPath[len(c.webhookPath)-1], RoleInnerTenant)); err != nil {
			return err
		}
	}
	return c.editParams(nil, set(c.row.Params, RoleTenant))
}
