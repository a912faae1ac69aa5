"""Find a record inside the wrappings that Kafka's tools put around JSON.

These are the schema registry's prefix, Kafka Connect's `schema` and `payload`, and the `before`
and `after` of a Debezium change event.
"""

import re
from typing import NamedTuple

import msgspec

from spamicity.verdicts import Unscorable

Fields = dict[str, msgspec.Raw]
"""A JSON object's members. They stay unparsed, so that a fault in an ignored one harms nothing."""

UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)

_PREFIX_BYTES = 5  # A zero byte, then the schema's id.
_AVRO_MAGICS = (b"Obj\x01", b"\xc3\x01")  # A container file, and a single object.

_decode_object = msgspec.json.Decoder(Fields).decode
_has_prefix = re.compile(rb'\0(?s:.{4}) *+[{"]').match
# After the prefix come the index of the first message type, and the tag of a first field.
_is_protobuf = re.compile(rb"\0(?s:.{4})\0[\x08-\x0a\x0d]").match
_find_bare_constant = re.compile(rb":\s*+(NaN|-?Infinity)").search


class Content(NamedTuple):
    fields: Fields
    is_deleted: bool = False
    """Whether a change event deletes the row. The fields are then those that it had."""


def prefix_length(data: bytes) -> int:
    """Count the bytes that a schema registry's serializer has put before the JSON."""
    return _PREFIX_BYTES if _has_prefix(data) else 0


def unwrap(data: bytes) -> Content:
    """Give the members of the innermost object of a message. Raises Unscorable."""
    fields = fields_of(data[prefix_length(data) :])
    if fields.keys() == {"schema", "payload"} and is_object(fields["payload"]):
        fields = fields_of(bytes(fields["payload"]))
    if {"before", "after", "op"} <= fields.keys():
        if is_object(fields["after"]):
            return Content(fields_of(bytes(fields["after"])))
        if is_object(fields["before"]) and bytes(fields["op"]) == b'"d"':
            return Content(fields_of(bytes(fields["before"])), is_deleted=True)
    return Content(fields)


def unwrap_key(key: bytes) -> object:
    """Give the value of a key that was written as JSON, or None if it was not."""
    try:
        value = msgspec.json.decode(key[prefix_length(key) :])
    except UNREADABLE:
        return None
    is_envelope = isinstance(value, dict) and value.keys() == {"schema", "payload"}
    return value["payload"] if is_envelope else value


def fields_of(data: bytes) -> Fields:
    """Split a JSON object into its members. Raises Unscorable."""
    try:
        return _decode_object(data)
    except UNREADABLE as error:
        raise Unscorable("bad_json", _fault_of(data, error)) from None


def is_object(value: msgspec.Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def is_string(value: msgspec.Raw) -> bool:
    return memoryview(value)[0] == ord('"')


def _fault_of(data: bytes, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if data.startswith((b"\0\0", *_AVRO_MAGICS)):
        format = "Protobuf" if _is_protobuf(data) else "Avro"
        prefix = " behind a Schema Registry prefix" if data[0] == 0 else ""
        return f"this looks like {format}{prefix}; have the producer write JSON or JSON Schema"
    constant = _find_bare_constant(data)
    if constant:
        return f"{constant[1].decode()} is not JSON; send null for a missing value"
    try:
        data.decode()
    except UnicodeDecodeError as fault:
        return f"{data[max(fault.start - 10, 0) : fault.end]!r} is not UTF-8"
    return str(error)
