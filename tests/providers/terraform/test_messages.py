"""The message table against the descriptors that a real plugin was compiled with."""

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from grpclib.reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from reactiform.providers.terraform.catalog import launch
from reactiform.providers.terraform.messages import protocol
from reactiform.providers.terraform.plugins import find_plugin

REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


async def reflected(plugin_dir, services):
    process = await launch(await find_plugin("hashicorp/random", plugin_dirs=[plugin_dir]))
    try:
        responses = []
        for service in services:
            request = ServerReflectionRequest(file_containing_symbol=service).SerializeToString()
            answer = await process._channel.call(REFLECTION, request)
            responses.append(ServerReflectionResponse.FromString(answer))
    finally:
        await process.close()
    encoded = [data for response in responses for data in response.file_descriptor_response.file_descriptor_proto]
    pool = descriptor_pool.DescriptorPool()
    for file in sorted(map(descriptor_pb2.FileDescriptorProto.FromString, encoded), key=lambda it: len(it.dependency)):
        pool.Add(file)
    return pool


def compare(ours, theirs, messages, seen):
    if (ours.name, theirs.full_name) in seen:
        return
    seen.add((ours.name, theirs.full_name))
    for field in ours.fields:
        other = theirs.fields_by_number[field.number]
        assert (field.name, field.is_repeated) == (other.name, other.is_repeated), other.full_name
        if field.full_name == "SchemaEntry.value":
            compare(messages["Schema"].DESCRIPTOR, other.message_type, messages, seen)
            continue
        expected = FieldDescriptor.TYPE_INT32 if other.enum_type else other.type
        assert field.type == expected, other.full_name
        if field.message_type:
            compare(field.message_type, other.message_type, messages, seen)


@pytest.mark.parametrize("version", [5, 6])
async def test_every_method_and_field_is_as_a_real_plugin_has_it(plugin_dir, version):
    table, seen = protocol(version), set()
    pool = await reflected(plugin_dir, {path.split("/")[1] for path, _, _ in table.methods.values()})
    for path, request, response in table.methods.values():
        _, service, name = path.split("/")
        method = pool.FindServiceByName(service).methods_by_name[name]
        compare(request.DESCRIPTOR, method.input_type, table.messages, seen)
        compare(response.DESCRIPTOR, method.output_type, table.messages, seen)
    assert set(table.messages) - {name for name, _ in seen} == ({"Object"} if version == 5 else set())
