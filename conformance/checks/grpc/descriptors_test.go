//go:build conformance

package grpc

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// printDescriptors prints each file that the Python SDK's service needs.
const printDescriptors = `
from rocketmq.grpc_protocol import service_pb2
def show(file):
    print("file", file.serialized_pb.hex())
    for needed in file.dependencies:
        show(needed)
show(service_pb2.DESCRIPTOR)
`

func releasedService(t *testing.T) protoreflect.ServiceDescriptor {
	sdk, err := oracle.ResolvePythonSDK(t.Context())
	require.NoError(t, err)
	python, err := oracle.Python.Path()
	require.NoError(t, err)
	dir := t.TempDir()
	out, err := oracle.Output(t.Context(), oracle.Command{
		Program: python, Args: []string{"-c", printDescriptors}, Dir: dir, Env: []string{"PYTHONPATH=" + sdk, "HOME=" + dir},
	})
	require.NoError(t, err, out)
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		if text, ok := strings.CutPrefix(strings.TrimSpace(line), "file "); ok && !seen[text] {
			seen[text] = true
			raw, err := hex.DecodeString(text)
			require.NoError(t, err)
			file := new(descriptorpb.FileDescriptorProto)
			require.NoError(t, proto.Unmarshal(raw, file))
			set.File = append(set.File, file)
		}
	}
	files, err := protodesc.NewFiles(&set)
	require.NoError(t, err)
	service, err := files.FindDescriptorByName(messaging.Service)
	require.NoError(t, err)
	return service.(protoreflect.ServiceDescriptor)
}

// An outline has a line for each method, and for each field and enum value that a method can carry.
type outline map[string]bool

func (o outline) add(format string, args ...any) { o[fmt.Sprintf(format, args...)] = true }

// shortName leaves out the package, which is the one thing that must differ.
func shortName(d protoreflect.Descriptor) string {
	if name, ok := strings.CutPrefix(string(d.FullName()), "apache.rocketmq.v2."); ok {
		return name
	}
	return strings.TrimPrefix(string(d.FullName()), string(messaging.Methods().Get(0).ParentFile().Package())+".")
}

func (o outline) method(m protoreflect.MethodDescriptor) {
	o.add("rpc %s(stream=%t %s) returns (stream=%t %s)", m.Name(), m.IsStreamingClient(), shortName(m.Input()), m.IsStreamingServer(), shortName(m.Output()))
	o.message(m.Input())
	o.message(m.Output())
}

func (o outline) message(m protoreflect.MessageDescriptor) {
	if o["message "+shortName(m)] {
		return
	}
	o.add("message %s", shortName(m))
	for i := range m.Fields().Len() {
		field := m.Fields().Get(i)
		kind, oneof := field.Kind().String(), ""
		if field.Message() != nil {
			kind += " " + shortName(field.Message())
			o.message(field.Message())
		}
		if field.Enum() != nil {
			kind += " " + shortName(field.Enum())
			o.enum(field.Enum())
		}
		if field.ContainingOneof() != nil {
			oneof = string(field.ContainingOneof().Name())
		}
		o.add("field %s = %d: %s %s optional=%t packed=%t map=%t oneof=%q",
			shortName(field), field.Number(), field.Cardinality(), kind, field.HasOptionalKeyword(), field.IsPacked(), field.IsMap(), oneof)
	}
}

func (o outline) enum(e protoreflect.EnumDescriptor) {
	for i := range e.Values().Len() {
		o.add("enum %s: %s = %d", shortName(e), e.Values().Get(i).Name(), e.Values().Get(i).Number())
	}
}

func (o outline) without(other outline) (lines []string) {
	for line := range o {
		if !other[line] {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestDescriptorsAreThoseOfAReleasedSDK(t *testing.T) {
	released, here := outline{}, outline{}
	var omitted []string
	for i, methods := 0, releasedService(t).Methods(); i < methods.Len(); i++ {
		if m := methods.Get(i); messaging.Methods().ByName(m.Name()) == nil {
			omitted = append(omitted, string(m.Name()))
		} else {
			released.method(m)
		}
	}
	for i := range messaging.Methods().Len() {
		here.method(messaging.Methods().Get(i))
	}
	// Java's proxy serves none of these, and no SDK calls them.
	assert.ElementsMatch(t, []string{"PullMessage", "UpdateOffset", "GetOffset", "QueryOffset"}, omitted)
	assert.Empty(t, released.without(here), "only in the SDK")
	assert.Empty(t, here.without(released), "only in protocol/messaging")
	t.Logf("compared %d lines", len(here))
}
