"""Decodes a request with the official definitions of OTLP. It is run by otlp-python."""

import sys

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

request = profiles_service_pb2.ExportProfilesServiceRequest.FromString(sys.stdin.buffer.read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "it has fields that OTLP has not"
options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
print(MessageToJson(request, indent=None, **options))
