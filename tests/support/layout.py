"""The bytes of a recording, read as docs/format.md describes them."""

import struct
from collections import namedtuple

SAMPLE, EVENT_TYPE, TRACING_DATA, ID_INDEX, COMPRESSED = 9, 65, 66, 69, 81
HEADER_SIZE, SEAL_SIZE = 104, 24

Record = namedtuple("Record", "offset type body")


def records(data, start=0, end=None):
    end = len(data) if end is None else end
    while start < end:
        kind, _, size = struct.unpack_from("<IHH", data, start)
        body = data[start + 8 : start + size]
        yield Record(start, kind, body)
        start += size + (struct.unpack_from("<I", body)[0] if kind == TRACING_DATA else 0)


def is_pipe(data):
    return data[8] == 16


def data_section(data):
    """Where the records start and end."""
    if is_pipe(data):
        return 16, len(data)
    offset, size = struct.unpack_from("<QQ", data, 40)
    return offset, offset + size


def unsealed(data):
    """A copy whose checksums are not in force, so that changes to it reach the parsers."""
    copy = bytearray(data)
    if not is_pipe(data):
        copy[HEADER_SIZE : HEADER_SIZE + SEAL_SIZE] = bytes(SEAL_SIZE)
    for record in records(data, *data_section(data)):
        if record.type == EVENT_TYPE:
            copy[record.offset + 16] = 0
    return bytes(copy)


def own_section(data):
    """What follows the last feature."""
    count = int.from_bytes(data[72:HEADER_SIZE], "little").bit_count()
    offset, size = struct.unpack_from("<QQ", data, data_section(data)[1] + 16 * (count - 1))
    return data[offset + size :]


def varint(stream):
    """The next number of a binary file, or None at its end."""
    value = shift = 0
    while byte := stream.read(1):
        value, shift = value | (byte[0] & 127) << shift, shift + 7
        if byte[0] < 128:
            return value
    return None
