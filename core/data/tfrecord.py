"""TFRecord files and tf.train.Example, without the seconds it takes to import TensorFlow."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# The wire format of tensorflow/core/example, in a private pool so that it cannot clash with TensorFlow's own copy.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type: TYPE_MESSAGE type_name: "Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type: TYPE_MESSAGE type_name: "Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type: TYPE_MESSAGE type_name: "Ints" oneof_index: 0 }
}
message_type {
  name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_MESSAGE type_name: "Feature" }
}
message_type {
  name: "Features" field { name: "feature" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Entry" }
}
message_type { name: "Example" field { name: "features" number: 1 type: TYPE_MESSAGE type_name: "Features" } }
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_CRC_MASK_DELTA = 0xA282EAD8

Feature = tuple[str, list[Any]]  # the kind of list, and its values


def bytes_feature(values: Iterable[bytes | str]) -> Feature:
    encoded = [value if isinstance(value, bytes) else value.encode(errors="backslashreplace") for value in values]
    return "bytes_list", encoded


def float_feature(values: Iterable[float]) -> Feature:
    return "float_list", list(values)


def int_feature(values: Iterable[int]) -> Feature:
    return "int64_list", [int(value) for value in values]


def serialize_example(features: Mapping[str, Feature]) -> bytes:
    example = _Example()
    for key, (kind, values) in features.items():
        entry = example.features.feature.add(key=key)
        typed_list = getattr(entry.value, kind)
        typed_list.SetInParent()  # so that an empty list keeps its type
        typed_list.value.extend(values)
    return bytes(example.SerializeToString())


def parse_example(record: bytes) -> dict[str, list[Any]]:
    features = {}
    for entry in _Example.FromString(record).features.feature:
        kind = entry.value.WhichOneof("kind")
        features[entry.key] = list(getattr(entry.value, kind).value) if kind else []
    return features


def _checksum(content: bytes) -> bytes:
    """TensorFlow's masked CRC-32C."""
    crc = google_crc32c.value(content)
    rotated = crc >> 15 | crc << 17
    return _CHECKSUM.pack((rotated + _CRC_MASK_DELTA) & 0xFFFFFFFF)


def frame(record: bytes) -> bytes:
    """A record as it is stored in a file: length, checksum, content, checksum."""
    length = _LENGTH.pack(len(record))
    return b"".join([length, _checksum(length), record, _checksum(record)])


def read_records(file: IO[bytes]) -> Iterator[bytes]:
    """The records from the file's position on. Raises ValueError where it is damaged."""
    while length := file.read(_LENGTH.size):
        if _checksum(length) != file.read(_CHECKSUM.size):
            raise ValueError("a record's header fails its checksum")
        record = file.read(_LENGTH.unpack(length)[0])
        if _checksum(record) != file.read(_CHECKSUM.size):
            raise ValueError("a record is cut off or fails its checksum")
        yield record
