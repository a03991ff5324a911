"""Small recordings with frames, seals, an index and digests, as docs/format.md describes them."""

import struct
import zlib

from support.layout import HEADER_SIZE, ID_INDEX, SAMPLE, SEAL_SIZE, records
from support.made import MadeFile
from support.stores import stored_in_zstd, varints

ROUND, OWN_FEATURE = 68, 200
VERSION, INDEX, DIGESTS = 1, 32, 34


def seal(size, checksum):
    check = (0x5EA1 ^ size ^ size >> 16) & 0xFFFF
    return struct.pack("<IHHQII", ID_INDEX, check, SEAL_SIZE, 0, size, checksum)


def chunk(tag, contents):
    return varints(tag, len(contents)) + contents


class FramedFile(MadeFile):
    """Nothing is packed, and no seal covers the index and the digests, so they can be changed.

    The index overstates the frames' sizes, which gets the file read in shards.
    """

    def __init__(self):
        super().__init__()
        self.frames = []

    def end_frame(self):
        self.add(ROUND, b"")
        self.frames.append(bytes(self.data))
        self.data.clear()

    def write(self, path):
        attrs_at = HEADER_SIZE + 2 * SEAL_SIZE
        attrs = self.attr + bytes(16)
        start = attrs_at + len(attrs)
        data, index, digests, before = b"", b"", b"", 0
        for frame in self.frames:
            offset, listed = start + len(data), list(records(frame))
            times = [struct.unpack_from("<Q", r.body, 16)[0] for r in listed if r.type == SAMPLE]
            others = [frame[r.offset :][: 8 + len(r.body)] for r in listed if r.type != SAMPLE]
            first, last = min(times, default=0), max(times, default=0)
            index += varints(offset - before, 8 << 20, len(times), len(others), first, last - first)
            digests += chunk(offset, b"".join(others))
            data, before = data + seal(len(frame), zlib.crc32(frame)) + frame, offset
        section = chunk(VERSION, varints(1)) + chunk(INDEX, index) + chunk(DIGESTS, digests)
        section = stored_in_zstd(section)
        table = struct.pack("<QQ", start + len(data) + 16, len(section))

        sections = (attrs_at, len(attrs), start, len(data), 0, 0)
        header = struct.pack("<8s8Q", b"PERFILE2", HEADER_SIZE, len(attrs), *sections)
        header += (1 << OWN_FEATURE).to_bytes(32, "little")
        rest = seal(0, 0) + attrs
        head = header + seal(start, zlib.crc32(header + rest)) + rest
        path.write_bytes(head + data + table + section)
        return path
