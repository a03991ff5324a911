"""Made-up recordings of --wall, so that the answers about wakers are exact.

    wall = WallFile({1: "main", 2: "child"})
    wall.fork(10, 1, 2)  # times are in milliseconds
    wall.run(2, 10, 40)
    wall.sleep(1, 10, 40, by=2)
    wall.write(tmp_path / "perf.data")
"""

import struct

START, MILLISECOND = 10**9, 10**6
RUNNING, SLEEPING, RUNNABLE = 1, 2, 3
KINDS = "unknown pending none thread outside timer disk network interrupt".split()
SAMPLE_TYPE = 0x10000 | 0x1 | 0x2 | 0x4 | 0x20 | 0x80 | 0x100  # id ip tid time chain cpu period
STATE_MARK, USER = 0x657461747300, 2**64 - 512


def nanoseconds(milliseconds):
    return round(milliseconds * MILLISECOND)


class WallFile:
    def __init__(self, names, has_wakers=True):
        """Each thread is a process of its own."""
        self.names, self.has_wakers, self.records = dict(names), has_wakers, []
        for tid in names:
            self.rename(-1, tid, names[tid])

    def add(self, time, kind, body):
        self.records.append((time, struct.pack("<IHH", kind, 2, 8 + len(body)) + body))

    def add_other(self, time, kind, tid, body):
        trailer = struct.pack("<iiQiiQ", tid, tid, START + nanoseconds(time), 0, 0, RUNNING)
        self.add(time, kind, body + trailer)

    def rename(self, time, tid, name):
        self.names[tid] = name
        self.add_other(time, 3, tid, struct.pack("<ii16s", tid, tid, name.encode()))

    def fork(self, time, parent, child, name=None):
        self.add_other(time, 7, parent, struct.pack("<4iQ", child, parent, child, parent, 0))
        self.rename(time, child, name or self.names[child])

    def sample(self, state, tid, end, length, address=0x1000, more=b""):
        head = (state, address, tid, tid, START + nanoseconds(end), 0, 0, nanoseconds(length))
        self.add(end, 9, struct.pack("<QQiiQiiQ3Q", *head, 2, USER, address) + more)

    def run(self, tid, start, end, address=0x1000):
        """With a tick at the end of each millisecond."""
        for time in range(start + 1, end + 1):
            self.sample(RUNNING, tid, time, 1, address)

    def queue(self, tid, start, end):
        self.sample(RUNNABLE, tid, end, end - start)

    def sleep(self, tid, start, end, by, name="", earlier=0, cut=None):
        """`by` is a thread or a kind. `cut` shortens the waker to so many bytes."""
        kind, waker = ("thread", by) if isinstance(by, int) else (by, 0)
        comm = self.names.get(waker, name).encode()
        fields = (KINDS.index(kind), 0, waker, waker, nanoseconds(earlier), comm, 0)
        more = struct.pack("<IIiiQ16sQ", *fields)[:cut] if self.has_wakers else b""
        self.sample(SLEEPING, tid, end, end - start, more=more)

    def write(self, path):
        data = b"".join(record for _, record in sorted(self.records, key=lambda each: each[0]))
        attrs = b"".join(
            struct.pack(
                "<IIQQQQQ8x", 1, 72, 0 if state == RUNNING else 10, 1, SAMPLE_TYPE, 0, 1 << 18
            )
            + struct.pack("<QQ", STATE_MARK + state, state == SLEEPING and self.has_wakers)
            + struct.pack("<QQ", 96 + 8 * state, 8)
            for state in (RUNNING, SLEEPING, RUNNABLE)
        )
        sections = (128, len(attrs), 128 + len(attrs), len(data))
        header = struct.pack("<8s6Q48x", b"PERFILE2", 104, 88, *sections)
        path.write_bytes(header + struct.pack("<3Q", RUNNING, SLEEPING, RUNNABLE) + attrs + data)
        return path
