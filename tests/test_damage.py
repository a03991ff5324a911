"""A recording's checksums, its independent frames and their index."""

import io
import random
import re
import struct
import zlib

import pytest

from support.layout import (
    COMPRESSED,
    ID_INDEX,
    SAMPLE,
    SEAL_SIZE,
    data_section,
    own_section,
    records,
    varint,
)
from support.profiles import quality
from support.running import wait_for

FORMS = {
    "file": [],
    "plain": ["--no-compress"],
    "pipe": ["-o", "-"],
    "plain-pipe": ["--no-compress", "-o", "-"],
}
FAULTS = r"""
#include <sys/mman.h>
__attribute__((noinline)) int descend(volatile char *page, int depth) {
    return depth ? descend(page, depth - 1) * depth + *page : (*page = 1);
}
int main() {
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 30000; i++)
        descend(page, 60 + i % 30), madvise(page, 4096, MADV_DONTNEED);
}"""
INDEX_TAG = 32


@pytest.fixture(params=FORMS)
def recorded(request, stethos, build, tmp_path):
    split = build("known_split.c", "-O2", "-g")
    piped = stethos("record", "-g", "-F", 999, *FORMS[request.param], split, 30).data
    return piped or (tmp_path / "perf.data").read_bytes()


@pytest.fixture(scope="module")
def large(runners, build, tmp_path_factory):
    """Enough for several frames."""
    directory = tmp_path_factory.mktemp("frames")
    with runners("stethos", directory) as stethos:
        stethos("record", "--call-graph", "fp", "-e", "faults:u", "-c", 1, build(FAULTS, "-O0"))
    return directory / "perf.data"


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def times(runner, *words, **options):
    return runner("script", "-G", "-F", "time", *words, **options).stdout.split()


@pytest.mark.sampled
def test_no_flipped_bit_goes_unnoticed_or_is_believed(stethos, recorded, tmp_path):
    def read(data):
        (tmp_path / "perf.data").write_bytes(data)
        return stethos("script", "-F", "pid,tid,time,period,ip,dso", "--no-inline", status=None)

    whole, chance = read(recorded), random.Random(1)
    assert whole.stdout and not whole.stderr
    start, end = data_section(recorded)
    seals = [each.offset for each in records(recorded, start, end) if each.type == ID_INDEX]
    places = [chance.randrange(len(recorded)) for _ in range(30)]
    places += [chance.randrange(start + 300) for _ in range(30)]
    places += [chance.choice(seals) + chance.randrange(SEAL_SIZE) for _ in range(20)]
    for at in places:
        result = read(flipped(recorded, at, chance.randrange(8)))
        assert re.search("damaged|not a perf.data|ends before", result.stderr), at
        assert whole.stdout.startswith(result.stdout), at


def test_seals_are_the_crc32_of_all_the_data(recorded):
    at, end = data_section(recorded)
    at += 80 if at == 16 else 0  # a pipe's notice
    while at < end:
        kind, size, crc = struct.unpack_from("<I12xII", recorded, at)
        at += SEAL_SIZE + size
        assert (kind, crc) == (ID_INDEX, zlib.crc32(recorded[at - size : at]))
    assert at == end


def test_damage_is_noticed_in_a_live_pipe(stethos, build):
    data = stethos("record", "-o", "-", build("known_split.c", "-O2", "-g"), 30).data
    # The middle may lie in the description, and then nothing can be read.
    assert "checksum" in stethos("script", input=flipped(data, len(data) // 2), status=None).stderr


def test_damage_is_noticed_in_a_killed_recording(stethos, build, tmp_path):
    recorder = stethos.start("record", build("known_split.c", "-O2", "-g"), 10**8)
    wait_for(lambda: times(stethos, status=None))
    recorder.end()
    data = (tmp_path / "perf.data").read_bytes()
    assert "damaged" not in stethos("script").stderr
    (tmp_path / "perf.data").write_bytes(flipped(data, len(data) - 20))
    assert "checksum does not match" in stethos("script", status=None).stderr


def test_damage_says_what_it_cost(stethos, large, tmp_path):
    data, whole = large.read_bytes(), times(stethos, "-i", large)
    (tmp_path / "perf.data").write_bytes(flipped(data, data_section(data)[1] // 2))
    result = stethos("script", "-G", "-F", "time")
    read = result.stdout.split()
    assert read and read == whole[: len(read)] and quality(stethos)["cut_short"]
    assert f"{len(whole) - len(read)} of its {len(whole)} samples" in result.stderr
    heading = stethos("report", "--stdio", "-g", "none").stdout
    assert "; the recording is damaged" in heading and "cut short" not in heading


def test_a_record_that_makes_no_sense_is_named(stethos, build, tmp_path):
    stethos("record", "--compression-level=0", build("known_split.c", "-O2", "-g"), 30)
    place = re.search(r"(0x\w+) \[0x\w+\]: PERF_RECORD_MMAP2", stethos("script", "-D").stdout)[1]
    data = bytearray((tmp_path / "perf.data").read_bytes())
    data[int(place, 16) + 6] = 16  # its size
    (tmp_path / "perf.data").write_bytes(data)
    assert f"at offset {place}: MMAP2 (10)" in stethos("script", status=None).stderr


def test_a_damaged_description_is_not_blamed_on_the_writer(stethos, build):
    data = stethos("record", "-o", "-", build("known_split.c", "-O2", "-g"), 30).data
    said = stethos("script", input=flipped(data, 120), status=1).stderr
    assert "checksum" in said and "stopped early" not in said


def test_a_lost_end_fails_under_the_name_perf(stethos, run, binary, large, tmp_path):
    (tmp_path / "perf").symlink_to(binary)
    (tmp_path / "perf.data").write_bytes(large.read_bytes()[:-100])
    left = times(stethos)
    assert left and times(lambda *words: run("./perf", *words, status=255)) == left
    run("./perf", "script", "-i", large)


def test_damage_after_the_data_costs_no_sample(stethos, large, tmp_path):
    data = large.read_bytes()
    (tmp_path / "perf.data").write_bytes(flipped(data, len(data) - 1))
    result = stethos("script", "-G", "-F", "time")
    assert result.stdout.split() == times(stethos, "-i", large) and "damaged" in result.stderr


@pytest.mark.parametrize("copier", ["export --format perf -o copy", "inject -o copy", "inject"])
def test_a_repaired_copy_still_says_that_it_was_cut(stethos, perf, large, tmp_path, copier):
    data = large.read_bytes()
    for size, is_cut in ((len(data), False), (len(data) // 8, True)):
        (tmp_path / "perf.data").write_bytes(data[:size])
        if piped := stethos(*copier.split()).data:
            (tmp_path / "copy").write_bytes(piped)
        assert quality(stethos, "-i", "copy")["cut_short"] == is_cut
    assert times(perf, "-i", "copy") == times(stethos)
    stethos("inject", "-i", "copy", "-o", "second")
    assert "cut short" in stethos("report", "-i", "second").stderr


@pytest.mark.sampled
def test_a_copy_by_perf_is_not_taken_for_damage(stethos, perf, build):
    data = stethos("record", "--no-compress", "-o", "-", build("known_split.c", "-O2"), 30).data
    result = stethos("script", "-F", "time", input=perf("inject", "-b", input=data).data)
    assert not result.stderr and result.stdout.split() == times(stethos, input=data) != []


@pytest.mark.parametrize("which", ["perf", "newer_perf"])
def test_perf_injects_a_file_of_ours(stethos, request, which, large):
    request.getfixturevalue(which)("inject", "-b", "-i", large, "-o", "perf.data")
    assert times(stethos) == times(stethos, "-i", large) != []
    assert not quality(stethos)["cut_short"]


def test_the_newest_perf_reads_every_form(stethos, newer_perf, recorded, tmp_path):
    (tmp_path / "perf.data").write_bytes(recorded)
    assert times(newer_perf) == times(stethos) != []


def index_of(run, data):
    chunks = io.BytesIO(run("zstd", "-dc", input=own_section(data)).data)
    while (tag := varint(chunks)) != INDEX_TAG:
        assert tag
        chunks.read(varint(chunks))
    numbers = io.BytesIO(chunks.read(varint(chunks)))
    numbers = list(iter(lambda: varint(numbers), None))
    return [numbers[at : at + 6] for at in range(0, len(numbers), 6)]


def test_each_frame_unpacks_alone_to_what_the_index_says(stethos, perf, run, large, tmp_path):
    data = large.read_bytes()
    index = index_of(run, data)
    starts = [sum(entry[0] for entry in index[: n + 1]) for n in range(len(index))]
    assert len(index) >= 3 and starts[0] == data_section(data)[0]
    for start, end, entry in zip(starts, [*starts[1:], data_section(data)[1]], index):
        frame = b"".join(each.body for each in records(data, start, end) if each.type == COMPRESSED)
        (tmp_path / "frame.zst").write_bytes(frame)
        assert re.search(r"Frames: 1\n.*XXH64", run("zstd", "-lv", "frame.zst").stdout, re.S)
        plain = run("zstd", "-dc", "frame.zst").data
        found = list(records(plain))
        stamps = [
            struct.unpack_from("<Q", each.body, 16)[0] for each in found if each.type == SAMPLE
        ]
        first, last = min(stamps, default=0), max(stamps, default=0)
        assert entry[1:] == [len(plain), len(stamps), len(found) - len(stamps), first, last - first]
    assert times(perf, "-i", large) == times(stethos, "-i", large)
