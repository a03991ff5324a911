"""Recordings from elsewhere, from earlier releases, and damaged."""

import csv
import random
import re
import struct

import pytest

from support import ROOT, SHARED
from support.layout import unsealed
from support.profiles import folded, quality, sample_count, samples, script_lines, share

READERS = ["report", "script", "collapse", "flame", "evlist", "buildid-list"]
RELEASED = sorted((ROOT / "tests" / "recordings").glob("*.data"))


def corpus():
    manifest = SHARED / "corpus" / "MANIFEST.tsv"
    rows = list(csv.reader(manifest.open(), delimiter="\t")) if manifest.exists() else []
    found = [(row[0], row[-1]) for row in rows if row[0].startswith("perf-data/")]
    return [pytest.param(*each, id=each[0][10:]) for each in found] or [(None, None)]


@pytest.mark.parametrize("name, count", corpus())
def test_the_corpus_is_read_whole(stethos, shared, name, count):
    source = ["-f", "-i", shared / "corpus" / name]
    assert sample_count(stethos("report", "--stats", *source)) == int(count)
    stethos("script", *source)
    said = stethos("report", *source, status=0 if int(count) else None)
    assert "damaged" not in said.stderr and (not int(count) or "%" in said.stdout)


@pytest.mark.parametrize(
    "name, words",
    [
        ("lbr-branch-4.14", "script -F brstack"),
        ("amd-zen4-branch-spec", "script -F ip"),
        ("lbr-branch-4.14", "report --stdio --sort comm,dso_from,dso_to"),
        ("lbr-callgraph-5.4", "script -F ip,dso --no-inline --time 50%-100%"),
        ("callgraph-3.8", "script -F tid,time,period"),
        ("mem-load-latency-weight-struct", "script -F addr,weight,data_src"),
        ("armv7-3.4", "script -F comm,tid,time,event"),
        ("i686-3.4", "report --stdio --sort comm -n"),
        ("fork-exit-3.8", "report --stdio --sort pid -n"),
        ("remmap-3.2", "report --stdio --sort dso -n"),
        ("group-desc-4.14", "report --stdio --sort dso"),
        ("hybrid-alderlake", "script -F event,period"),
        ("damon-tracepoint-5.12", "script -F trace:time,trace"),
        ("sched-switch-dwarf-zstd-5.18", "script -F tid,time,event"),
    ],
)
def test_the_corpus_reads_as_in_perf(stethos, perf, shared, name, words):
    words = [*words.split(), "-f", "-i", shared / "corpus" / "perf-data" / f"{name}.data"]

    def lines(result):  # Later perfs say more of a branch and of a data source.
        text = script_lines(result)
        if "brstack" in words:
            return [re.findall(r"0x\w+/0x\w+/./././\d+", line) for line in text]
        return sorted(line.split("|")[0] for line in text)

    ours = lines(stethos(*words))
    assert ours and ours == lines(perf(*words))


def test_hybrid_cores_make_one_total_unless_asked(stethos, shared):
    source = ["-f", "-i", shared / "corpus" / "perf-data" / "hybrid-alderlake.data"]
    assert "of event 'cycles" in stethos("report", *source).stdout
    assert "of event 'cpu_core/" in stethos("report", "--no-merge", *source).stdout


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_released_formats_still_open_whole(stethos, path):
    stacks = stethos("collapse", "-f", "-i", path, "--symfs", ".").stdout
    assert folded(stacks) == folded(path.with_suffix(".folded").read_text())


@pytest.fixture
def recorded(stethos, build, tmp_path):
    def record(*options):
        stethos("record", "-g", *options, "-o", "whole", build("known_split.c", "-O2", "-g"), 30)
        return (tmp_path / "whole").read_bytes()

    return record


@pytest.mark.parametrize("command", READERS)
def test_what_is_no_recording_gets_one_clear_message(stethos, tmp_path, command):
    (tmp_path / "empty").touch()
    (tmp_path / "stub").write_bytes(b"PERFILE2\x68\0\0")
    (tmp_path / "picture").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (tmp_path / "folder").mkdir()
    for name, said in {
        "missing": "stethos record",
        "empty": "is empty",
        "stub": "cut short",
        "picture": "is not",
        "folder": "directory",
    }.items():
        result = stethos(command, "-i", name, status=1)
        assert said in result.stderr and result.stderr.count("stethos:") == 1 and not result.data


def test_a_program_is_not_mistaken_for_its_recording(stethos):
    assert "stethos record -g /bin/sh" in stethos("report", "-i", "/bin/sh", status=1).stderr


def test_a_file_that_perf_never_finished_is_read(stethos, perf, build, tmp_path):
    perf("record", "-e", "cpu-clock:u", build("known_split.c", "-O2", "-g"), 30)
    whole = samples(stethos)
    data = bytearray((tmp_path / "perf.data").read_bytes())
    offset, size = struct.unpack_from("<QQ", data, 40)
    struct.pack_into("<Q", data, 48, 0)
    (tmp_path / "perf.data").write_bytes(data[: offset + size - 3])
    assert [each["time"] for each in samples(stethos)] == [each["time"] for each in whole]
    assert "cut short" in stethos("report").stderr


def test_unknown_records_are_skipped_and_counted(stethos, tmp_path, build):
    piped = stethos("record", "-o", "-", build("known_split.c", "-O2", "-g"), 30).data
    (tmp_path / "perf.data").write_bytes(piped)
    before = quality(stethos)
    unknown = struct.pack("<IHH", 200, 0, 24) + bytes(16)
    (tmp_path / "perf.data").write_bytes(piped[:16] + unknown + piped[16:])
    assert quality(stethos) == before | {"unknown_records": 1}


@pytest.mark.parametrize("options", [[], ["--no-compress"]])
def test_a_cut_file_gives_its_first_samples_or_an_error(stethos, recorded, tmp_path, options):
    data = recorded(*options)
    whole = stethos("script", "-i", "whole", "-F", "time").stdout
    for size in range(1, len(data), len(data) // 25):
        (tmp_path / "perf.data").write_bytes(data[:size])
        result = stethos("script", "-F", "time", status=None)
        assert whole.startswith(result.stdout)
        assert re.search("cut short|ends before", result.stderr), size
    assert share(folded(stethos("collapse").stdout), "sixty") > 40


@pytest.mark.parametrize("options", [[], ["--no-compress"]])
def test_damage_never_crashes_a_reader(stethos, recorded, tmp_path, options):
    data, chance = unsealed(recorded(*options)), random.Random(1)
    for turn in range(40):
        damaged = bytearray(data)
        for _ in range(chance.choice([1, 4, 30])):
            near = chance.choice([600, 4000, len(data)])
            at = chance.randrange(min(near, len(data))) * chance.choice([1, -1])
            damaged[at] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        (tmp_path / "perf.data").write_bytes(damaged)
        result = stethos(*[["report", "--header"], ["script"]][turn % 2], status=None)
        assert result.returncode == 0 or "stethos:" in result.stderr
