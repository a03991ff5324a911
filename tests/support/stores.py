"""Stores with known contents, written as docs/store-format.md describes them."""

import struct
import time
import zlib

SECOND = 10**9
NOON = 1_750_075_200 * SECOND  # 2025-06-16T12:00:00Z
PERIOD = 52_631_578  # of a sample at 19 Hz
NATIVE, KERNEL, JIT, MARK, PYTHON = range(5)
CPU, SLEEPING = ("cpu-clock", 0), ("offcpu-time", 2)


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def zigzag(number):
    return 2 * number if number >= 0 else -2 * number - 1


def stored_in_zstd(body):
    """A frame of raw blocks."""
    out = struct.pack("<IBI", 0xFD2FB528, 0b10100000, len(body))
    for at in range(0, len(body), 1 << 17):
        block = body[at : at + (1 << 17)]
        out += (len(block) << 3 | (at + len(block) == len(body))).to_bytes(3, "little") + block
    return out


def row(stack, samples, period=None, event=CPU, pid=10, thread=None, **labels):
    """`stack` is "main;work" or a list, of names and of (name, binary, origin, inlined)."""
    stack = stack.split(";") if isinstance(stack, str) else stack
    frames = [(each, "app", NATIVE, 0) if isinstance(each, str) else each for each in stack]
    labels = {"host": "web1", "service": "api", "process": "app", **labels}
    weight = samples * PERIOD if period is None else period
    return event, labels, thread or labels["process"], pid, frames, samples, weight


class Segment:
    def __init__(self, store, start=NOON, sender=1):
        store.mkdir(exist_ok=True)
        (store / "stethos-store").touch()
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start // SECOND))
        self.path = store / f"{stamp}-{sender:016x}.profiles"
        self.path.touch()
        self.sender, self.sequence, self.now = sender, 0, start
        self.ids = [{} for _ in range(5)]  # texts, frames, events, sets of labels, stacks
        self.fresh = [[] for _ in range(5)]

    def intern(self, table, key, encode):
        if key not in self.ids[table]:
            self.fresh[table].append(encode())
            self.ids[table][key] = len(self.ids[table])
        return self.ids[table][key]

    def text(self, text):
        return self.intern(0, text, lambda: text.encode(errors="surrogateescape") + b"\0")

    def numbers(self, table, *numbers):
        return self.intern(table, numbers, lambda: varints(*numbers))

    def stack(self, frames):
        node = None
        for name, binary, origin, inlined in frames:
            texts = map(self.text, (name, "", binary, ""))
            frame = self.numbers(1, *texts, 0, origin * 2 + inlined)
            back = 0 if node is None else len(self.ids[4]) - node
            node = self.intern(4, (node, frame), lambda: varints(back, frame))
        return node

    def encode_row(self, event, labels, thread, pid, frames, samples, period):
        pairs = [self.text(text) for pair in sorted(labels.items()) for text in pair]
        group = self.numbers(2, self.text(event[0]), event[1] * 2 + 1)
        group = (0, group, self.numbers(3, len(labels), *pairs), self.text(thread), pid, PERIOD, 1)
        return varints(
            *group, zigzag(self.stack(frames)), samples, zigzag(period - samples * PERIOD)
        )

    def add(self, *rows, seconds=10, losses=(0, 0, 0, 0), version=1):
        """Appends the next interval."""
        encoded = [self.encode_row(*each) for each in rows]
        start, self.now, self.sequence = self.now, self.now + seconds * SECOND, self.sequence + 1
        body = b""
        for ids, fresh in zip(self.ids, self.fresh):
            body += varints(len(ids) - len(fresh), len(fresh)) + b"".join(fresh)
            fresh.clear()
        body += varints(1, start, self.now - start, self.sender, self.sequence, *losses)
        body += varints(len(rows)) + b"".join(encoded)
        packed = stored_in_zstd(body)
        rest = struct.pack("<QIIQQ", version, len(packed), len(body), start, self.now) + packed
        with self.path.open("ab") as file:
            file.write(b"STLP" + struct.pack("<I", zlib.crc32(rest)) + rest)
        return self
