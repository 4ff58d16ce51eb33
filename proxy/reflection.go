package proxy

import (
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// serveReflection lets tools such as grpcurl learn the services, under their names on the wire.
func serveReflection(server *grpc.Server) {
	opts := reflection.ServerOptions{Services: server, DescriptorResolver: wireFiles()}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(opts))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(opts))
}

// wireFiles describes the services in a registry of their own, where Apache's package name clashes with nothing.
func wireFiles() *protoregistry.Files {
	service := messaging.Methods().Get(0).ParentFile()
	ours, apaches := string(service.Package()), string(protoreflect.FullName(messaging.Service).Parent())
	rename := func(name *string) {
		if name != nil {
			*name = strings.Replace(*name, ours, apaches, 1)
		}
	}
	var renameFields func([]*descriptorpb.DescriptorProto)
	renameFields = func(messages []*descriptorpb.DescriptorProto) {
		for _, m := range messages {
			for _, field := range m.Field {
				rename(field.TypeName)
			}
			renameFields(m.NestedType)
		}
	}
	set, added := new(descriptorpb.FileDescriptorSet), map[string]bool{}
	for next := []protoreflect.FileDescriptor{service, grpc_health_v1.File_grpc_health_v1_health_proto}; len(next) > 0; next = next[1:] {
		if added[next[0].Path()] {
			continue
		}
		added[next[0].Path()] = true
		for i := range next[0].Imports().Len() {
			next = append(next, next[0].Imports().Get(i).FileDescriptor)
		}
		file := protodesc.ToFileDescriptorProto(next[0])
		rename(file.Package)
		renameFields(file.MessageType)
		for _, s := range file.Service {
			for _, method := range s.Method {
				rename(method.InputType)
				rename(method.OutputType)
			}
		}
		set.File = append(set.File, file)
	}
	files, _ := protodesc.NewFiles(set) // the set is fixed at build time, and a test resolves it
	return files
}
