"""Made-up recordings, of what the tests' machines have no hardware for."""

import struct

IP, TID, TIME, ADDR, CPU, PERIOD = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 7, 1 << 8
BRANCH_STACK, WEIGHT, DATA_SRC, CGROUP = 1 << 11, 1 << 14, 1 << 15, 1 << 21
ANY_BRANCH, USER, SAMPLE_ID_ALL = 1 << 3, 2, 1 << 18


def padded(text):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % 8)


def feature_string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


class MadeFile:
    """One event of user code, whose samples have a task, a time, a CPU, a period and `more`."""

    def __init__(self, more=0, kind=0, config=0):
        self.fields = IP | TID | TIME | CPU | PERIOD | more
        self.attr = struct.pack("<IIQQQQQ", kind, 112, config, 1000, self.fields, 0, SAMPLE_ID_ALL)
        self.attr += bytes(24) + struct.pack("<Q", ANY_BRANCH if more & BRANCH_STACK else 0)
        self.attr += bytes(112 - len(self.attr))
        self.data, self.time, self.features = bytearray(), 10**9, {}

    def add(self, kind, body, misc=USER):
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def aside(self, kind, body, pid=1, misc=USER):
        """Any record but a sample."""
        self.time += 1000
        self.add(kind, body + struct.pack("<IIQQ", pid, pid, self.time, 0), misc)

    def run(self, path, start, size, offset=0, pid=1):
        """A process that has mapped this part of a program."""
        self.aside(3, struct.pack("<II", pid, pid) + padded(path.name[:15]), pid)
        self.map(path, start, size, offset, pid)

    def map(self, path, start, size, offset=0, pid=1, protection=5):
        body = struct.pack("<IIQQQ24xII", pid, pid, start, size, offset, protection, 2)
        self.aside(10, body + padded(str(path)), pid, USER | (0 if protection & 4 else 1 << 13))

    def sample(
        self,
        ip,
        pid=1,
        tid=None,
        cpu=0,
        address=0,
        branches=(),
        weight=0,
        source=0,
        mode=USER,
        cgroup=0,
    ):
        """`branches` are (from, to) or (from, to, flags), the newest first."""
        self.time += 1000
        body = struct.pack("<QIIQ", ip, pid, tid or pid, self.time)
        body += struct.pack("<Q", address) if self.fields & ADDR else b""
        body += struct.pack("<QQ", cpu, 1000)
        if self.fields & BRANCH_STACK:
            body += struct.pack("<Q", len(branches))
            body += b"".join(struct.pack("<QQQ", *(*each, 2)[:3]) for each in branches)
        body += struct.pack("<Q", weight) if self.fields & WEIGHT else b""
        body += struct.pack("<Q", source) if self.fields & DATA_SRC else b""
        body += struct.pack("<Q", cgroup) if self.fields & CGROUP else b""
        self.add(9, body, mode)

    def write(self, path):
        features = {**self.features, **({15: b""} if self.fields & BRANCH_STACK else {})}
        start, table, sections = 104 + 128, b"", b""
        place = start + len(self.data) + 16 * len(features)
        for _, section in sorted(features.items()):
            table += struct.pack("<QQ", place + len(sections), len(section))
            sections += section
        head = struct.pack("<8s8Q", b"PERFILE2", 104, 128, 104, 128, start, len(self.data), 0, 0)
        head += sum(1 << bit for bit in features).to_bytes(32, "little")
        path.write_bytes(head + self.attr + bytes(16) + self.data + table + sections)
