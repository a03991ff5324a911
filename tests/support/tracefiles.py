"""Made-up recordings of tracepoints, for what no kernel here can be made to do.

    trace = TraceFile()
    trace.switch(10, cpu=0, out=0, into=7)  # times are in microseconds
    trace.lost(20, cpu=0, count=3)
    trace.write(tmp_path / "perf.data")
"""

import struct

START = 10**9
STATES = {"R": 0, "S": 1, "D": 2, "X": 0x10, "R+": 0x100}
COMMON = "H:common_type B:common_flags B:common_preempt_count i:common_pid"
WAKEUP = "16s:comm i:pid i:prio i:target_cpu"
SLAB = "Q:call_site Q:ptr Q:bytes_req Q:bytes_alloc"
LOCKDEP = "24s:name Q:lockdep_addr"
FIELDS = {
    "sched:sched_switch": "16s:prev_comm i:prev_pid i:prev_prio q:prev_state "
    "16s:next_comm i:next_pid i:next_prio",
    "sched:sched_waking": WAKEUP,
    "sched:sched_wakeup_new": WAKEUP,
    "power:cpu_idle": "I:state I:cpu_id",
    "power:cpu_frequency": "I:state I:cpu_id",
    "kmem:kmalloc": SLAB,  # as before Linux 6.1, when the node had a tracepoint of its own
    "kmem:kmalloc_node": f"{SLAB} i:node",
    "kmem:kfree": "Q:call_site Q:ptr",
    "kmem:mm_page_alloc": "Q:pfn Q:gfp_flags I:order i:migratetype",
    "kmem:mm_page_free": "Q:pfn I:order",
    "lock:contention_begin": "Q:lock_addr I:flags",
    "lock:contention_end": "Q:lock_addr i:ret",
    "lock:lock_acquire": f"{LOCKDEP} I:flags",
    "lock:lock_contended": LOCKDEP,
    "lock:lock_acquired": LOCKDEP,
    "lock:lock_release": LOCKDEP,
}
TYPES = {"B": "u8", "H": "u16", "I": "u32", "Q": "u64", "i": "int", "q": "long"}
SAMPLE_TYPE = 0x10000 | 0x1 | 0x2 | 0x4 | 0x80 | 0x100 | 0x400  # id ip tid time cpu period raw
PAGE_HEADER = "".join(
    f"\tfield: {field};\toffset:{offset};\tsize:{size};\tsigned:0;\n"
    for field, offset, size in [
        ("u64 timestamp", 0, 8),
        ("local_t commit", 8, 8),
        ("char data", 16, 4080),
    ]
)


def sized(text):
    return struct.pack("<Q", len(text)) + text.encode()


class TraceFile:
    def __init__(self, fields=None, page_size=4096):
        self.fields, self.page_size = FIELDS | (fields or {}), page_size
        self.events, self.records, self.names = [], [], {0: "swapper"}

    def layout(self, event):
        return [word.split(":") for word in f"{COMMON} {self.fields[event]}".split()]

    def name(self, tid):
        return self.names.get(tid, f"task{tid}")

    def add(self, kind, body):
        self.records.append(struct.pack("<IHH", kind, 1, 8 + len(body)) + body)

    def sample(self, event, time, cpu=0, tid=1, cut=None, **values):
        """Fields that are not given are zero. `cut` shortens the raw data to so many bytes."""
        if event not in self.events:
            self.events.append(event)
        number = self.events.index(event) + 1
        values |= {"common_type": number, "common_pid": tid}
        raw = b"".join(
            struct.pack(
                f"<{code}", values.get(name, "").encode() if "s" in code else values.get(name, 0)
            )
            for code, name in self.layout(event)
        )[:cut]
        raw += bytes(-(len(raw) + 4) % 8)
        head = (number, 0, tid, tid, START + int(time * 1000), cpu, 0, 1, len(raw))
        self.add(9, struct.pack("<QQiiQiiQI", *head) + raw)

    def switch(self, time, cpu, out, into, state="S"):
        names = {"prev_comm": self.name(out), "next_comm": self.name(into)}
        ids = {"prev_pid": out, "next_pid": into, "prev_prio": 120, "next_prio": 120}
        self.sample(
            "sched:sched_switch",
            time,
            cpu,
            out,
            prev_state=STATES[state if out else "R"],
            **names,
            **ids,
        )

    def wake(self, time, tid, cpu=0, by=0, event="sched:sched_waking"):
        self.sample(event, time, cpu, by, pid=tid, comm=self.name(tid))

    def lost(self, time, cpu, count):
        self.add(2, struct.pack("<QQiiQiiQ", 1, count, 0, 0, START + time * 1000, cpu, 0, 1))

    def format_of(self, event):
        text, offset = (
            f"name: {event.split(':')[1]}\nID: {self.events.index(event) + 1}\nformat:\n",
            0,
        )
        for code, name in self.layout(event):
            size = struct.calcsize(code)
            field = f"char {name}[{size}]" if "s" in code else f"{TYPES[code]} {name}"
            text += (
                f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:{int(code in 'iq')};\n"
            )
            text += "\n" * (name == "common_pid")
            offset += size
        return f'{text}\nprint fmt: "%d", REC->common_pid\n'

    def tracing_data(self):
        data = b"\x17\x08\x44tracing0.6\0" + struct.pack("<BBI", 0, 8, self.page_size)
        data += b"header_page\0" + sized(PAGE_HEADER) + b"header_event\0" + sized("")
        data += struct.pack("<II", 0, len(self.events))
        for event in self.events:
            data += (
                event.split(":")[0].encode()
                + b"\0"
                + struct.pack("<I", 1)
                + sized(self.format_of(event))
            )
        return data + bytes(16)

    def write(self, path):
        count, data, formats = len(self.events), b"".join(self.records), self.tracing_data()
        ids = struct.pack(f"<{count}Q", *range(1, count + 1))
        attrs = b"".join(
            struct.pack("<IIQQQQQ16xQQ", 2, 64, i + 1, 1, SAMPLE_TYPE, 0, 1 << 18, 104 + 8 * i, 8)
            for i in range(count)
        )
        attrs_at = 104 + len(ids)
        data_at = attrs_at + len(attrs)
        header = struct.pack(
            "<8s9Q24x", b"PERFILE2", 104, 80, attrs_at, len(attrs), data_at, len(data), 0, 0, 2
        )
        index = struct.pack("<QQ", data_at + len(data) + 16, len(formats))
        path.write_bytes(header + ids + attrs + data + index + formats)
        return path
