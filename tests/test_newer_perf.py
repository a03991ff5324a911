"""What newer versions of perf write: directories of files, and deferred call chains."""

import struct

import pytest

from support.profiles import names, samples

FRAME_POINTERS = ["-O2", "-fno-omit-frame-pointer"]
SAMPLE, FINISHED_ROUND, CALLCHAIN_DEFERRED = 9, 68, 22
USER, USER_DEFERRED = 2**64 - 512, 2**64 - 640


@pytest.mark.parametrize("how", [["--threads"], ["--threads=package", "-z"]])
def test_a_directory_reads_as_perf_reads_it(stethos, perf, build, tmp_path, how):
    spin = build("spin.c", *FRAME_POINTERS)
    perf("record", *how, "-g", "-e", "cpu-clock:u", "-o", "many", spin, "threads", 60)
    fields = ["script", "-i", "many", "-G", "--ns", "-F", "tid,time,ip,sym"]
    theirs = [line.split() for line in perf(*fields).stdout.splitlines()]
    ours = [line.split() for line in stethos(*fields).stdout.splitlines()]
    assert len(theirs) > 100 and [row[:3] for row in ours] == [row[:3] for row in theirs]
    assert ";a;b;c " in stethos("collapse", "--no-inline", "many").stdout
    stethos("inject", "-i", "many", "-o", "one.data")
    assert stethos("collapse", "one.data").stdout == stethos("collapse", "many").stdout
    (tmp_path / "many/data").rename(tmp_path / "alone")
    assert "whole directory" in stethos("report", "-i", "alone", status=1).stderr


def defer_chains(data, lose):
    """perf's piped recording as it is when the kernel defers the user part of each chain. One
    chain in three comes ahead of its sample, and the others after two more rounds."""
    out, late, at, cookie = bytearray(data[:16]), bytearray(), 16, 0
    end_of_round = struct.pack("IHH", FINISHED_ROUND, 0, 8)
    while at < len(data):
        kind, misc, size = struct.unpack_from("IHH", data, at)
        record, at = bytearray(data[at : at + size]), at + size
        if kind == 64:  # an attr
            record[8 + 44] |= 0xC0
        if kind == SAMPLE:
            cookie += 1
            start = record.index(struct.pack("Q", USER))
            addresses = record[start + 8 :]
            body = struct.pack("QQ", cookie, len(addresses) // 8) + addresses
            chain = struct.pack("IHH", CALLCHAIN_DEFERRED, misc, 8 + len(body)) + body
            if cookie != lose:
                (late if cookie % 3 else out).extend(chain)
            record[start - 8 :] = struct.pack("QQQ", 2, USER_DEFERRED, cookie)
            struct.pack_into("H", record, 6, len(record))
        out += record
    return out + 2 * end_of_round + late


def test_deferred_chains_are_joined_to_their_samples(stethos, run, build, tmp_path):
    spin = build("spin.c", *FRAME_POINTERS)
    run("sh", "-c", f"perf record -g -e cpu-clock:u -o - {spin} recursion 40 5 > perf.data")
    plain = samples(stethos)
    path = tmp_path / "perf.data"
    path.write_bytes(defer_chains(path.read_bytes(), lose=50))
    joined = samples(stethos)
    assert len(plain) > 100 and names(plain[-20]).count("recurse") == 5
    differing = [(names(a), names(b)) for a, b in zip(plain, joined, strict=True) if a != b]
    assert len(differing) == 1 and differing[0][1] == differing[0][0][:1]
    assert "unknown record" not in stethos("report", "--stdio").stdout
