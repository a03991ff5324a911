"""Folded stacks, script text and pprof files as inputs, judged by pprof and by recordings."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

from support.running import FAILURE
from support.stores import varints

STACKS = Path(__file__).parent / "recordings" / "v1-stacks.data"
FOLDED = "main;parse;read_[k] 30\nmain;parse 10\nmain;draw 60\n"

GO_PROGRAM = """
package main

import ("os"; "runtime"; "runtime/pprof"; "time")

var kept [][]byte
var sum int

func small(i int) int { return i * i % 7 }

//go:noinline
func spin() {
    for i := 0; i < 3e6; i++ { sum += small(i) }
    kept = append(kept, make([]byte, 1<<20))
}

func main() {
    cpu, _ := os.Create("cpu.pprof")
    pprof.StartCPUProfile(cpu)
    for start, n := time.Now(), 0; n < 20 || time.Since(start) < time.Second/2; n++ { spin() }
    pprof.StopCPUProfile()
    runtime.GC()
    heap, _ := os.Create("heap.pprof")
    pprof.WriteHeapProfile(heap)
}
"""


def ask(stethos, query, *files, **options):
    rows = json.loads(stethos("sql", "-f", "--json", query, *files, **options).stdout)
    return [tuple(row.values()) for row in rows]


def message(*fields):
    return b"".join(
        varints(number << 3, value % 2**64)
        if isinstance(value, int)
        else varints(number << 3 | 2, len(value)) + value
        for number, value in fields
    )


def small_pprof(value=5, location=1, name=3):
    return message(
        (1, message((1, 1), (2, 2))),
        (2, message((1, location), (2, value))),
        (4, message((1, 1), (4, message((1, 1), (2, 12))))),
        (5, message((1, 1), (2, name))),
        *((6, text) for text in (b"", b"space", b"bytes", b"<b>\x1b")),
    )


@pytest.mark.parametrize(
    "saved",
    [
        FOLDED.encode(),
        b"\xef\xbb\xbf" + FOLDED.replace("\n", "\r\n").encode(),
        gzip.compress(FOLDED.encode()),
    ],
    ids=["plain", "windows", "gzip"],
)
def test_report_reads_folded_stacks(stethos, tmp_path, saved):
    (tmp_path / "stacks").write_bytes(saved)
    text = stethos("report", "-i", "stacks", "--stdio", "-g", "none", "-s", "sym").stdout
    assert re.findall(r"([\d.]+)% +([\d.]+)% +(\[.\] \w+)", text) == [
        ("100.00", "0.00", "[.] main"),
        ("60.00", "60.00", "[.] draw"),
        ("40.00", "10.00", "[.] parse"),
        ("30.00", "30.00", "[k] read"),
    ]
    assert "Samples: 100 " in text


def test_view_export_and_diff_take_them(stethos, tmp_path):
    (tmp_path / "a").write_text(FOLDED)
    (tmp_path / "b").write_text(FOLDED.replace("60", "62") + "main;fresh 98\n")
    stethos("view", "-o", "page.html", "a")
    assert (tmp_path / "page.html").stat().st_size > 10000
    stethos("export", "--format", "pprof", "a", "b")
    merged = stethos("collapse", "-i", "profile.pb.gz").stdout
    assert "main;draw 122\n" in merged and "main;fresh 98\n" in merged
    assert re.search(r"\+49.00% .*fresh", stethos("diff", "a", "b").stdout)
    (tmp_path / "c").write_text(FOLDED.replace("60", "62"))
    assert "~" in stethos("diff", "-q", "a", "c").stdout


def test_script_text_keeps_stacks_threads_times_and_binaries(stethos):
    text = stethos("script", "-f", "-i", STACKS, "--ns", "-F", "+pid").data
    query = """SELECT time, pid, tid, comm, event, period, function, binary, folded
               FROM samples JOIN stacks USING (stack) ORDER BY id"""
    assert ask(stethos, query, "-", input=text) == ask(stethos, query, STACKS)


def test_our_own_pprof_comes_back_whole(stethos):
    stethos("export", "-f", "--format", "pprof", STACKS)
    query = """SELECT comm, tid, folded, count(*), sum(period)
               FROM samples JOIN stacks USING (stack) GROUP BY 1, 2, 3"""
    assert ask(stethos, query, "profile.pb.gz") == ask(stethos, query, STACKS)


def test_go_s_profiles_have_the_totals_of_go_tool_pprof(stethos, run, tmp_path):
    if not shutil.which("go"):
        pytest.skip("Go is not installed")
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    run("go", "run", "main.go", timeout=300)
    query = """SELECT f.function, sum(period) FROM (SELECT * FROM samples WHERE event = '{}')
               JOIN (SELECT DISTINCT stack, function FROM frames) f USING (stack) GROUP BY 1"""
    for path, event, unit in ("cpu.pprof", "cpu", "ns"), ("heap.pprof", "alloc_space", "B"):
        words = ["-top", "-nodefraction=0", f"-unit={unit}", f"-sample_index={event}", path]
        top = run("go", "tool", "pprof", *words).stdout
        rows = re.findall(rf"% +(\d+){unit} +\S+% +(\S+)(?: \(.*inline\))?$", top, re.MULTILINE)
        theirs = {name: int(total) for total, name in rows}
        assert "main.spin" in theirs and dict(ask(stethos, query.format(event), path)) == theirs


def test_unpacked_numbers_lines_and_odd_names(stethos, tmp_path):
    (tmp_path / "p").write_bytes(small_pprof())
    query = "SELECT event, period, f.function, line FROM samples JOIN frames f USING (stack)"
    assert ask(stethos, query, "p") == [("space", 5, "<b>\x1b", 12)]
    assert "\x1b" not in stethos("report", "-i", "p", "--stdio").stdout


@pytest.mark.parametrize(
    "contents, told",
    [
        (small_pprof()[:-2], "cut short"),
        (gzip.compress(small_pprof())[:-12], "cut short"),
        (small_pprof(value=-5), "negative values"),
        (small_pprof(value=1 << 62), "more than 10^18"),
        (small_pprof(location=7), "a location is missing"),
        (small_pprof(name=99), "a string is missing"),
        (b"a;b 0 2\na;c 3 4\n", "two counts"),
        (b"Dear reader,\nthis is no profile.\n", "not a perf.data recording"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_profiles_are_refused(stethos, tmp_path, contents, told):
    (tmp_path / "p").write_bytes(contents)
    assert told in stethos("report", "-i", "p", "--stdio", status=FAILURE).stderr


def test_huge_counts_keep_their_weight_and_deep_stacks_say_that_they_are_cut(stethos, tmp_path):
    (tmp_path / "p").write_text(";".join(["f"] * 9000) + " 90000\n")
    result = stethos("sql", "--csv", "SELECT sum(period) FROM samples", "p")
    assert result.stdout.split()[1] == "90000"
    assert "innermost" in result.stderr and "counts as one" in result.stderr


def test_a_pprof_that_starts_without_a_nul_is_no_text(stethos, tmp_path):
    """Go's own are like that."""
    kinds = [(1, message((1, 1), (2, 2)))] * 12
    profile = message(*kinds, (2, message((1, 1), *[(2, 5)] * 12))) + small_pprof()[12:]
    assert b"\0" not in profile[:64]
    (tmp_path / "heap.pb").write_bytes(profile)
    assert stethos("collapse", "heap.pb").stdout.endswith(" 5\n")


def test_bare_counts_between_two_clocks_add_up(stethos, build, tmp_path):
    stethos("record", "-g", "-e", "cpu-clock", build("known_split.c", "-O2"), 10)
    stethos("export", "--format", "pprof", "-o", "a.pb.gz")
    (tmp_path / "a.folded").write_text("extra 7\n")
    assert "extra 7\n" in stethos("collapse", "perf.data", "a.folded", "a.pb.gz").stdout


def test_a_directorys_packed_recordings_count_once(stethos, run, build, tmp_path):
    (tmp_path / "all").mkdir()
    for name in "abcd":
        stethos("record", "-o", f"all/{name}", build("known_split.c", "-O2"), 10)
    whole = ask(stethos, "SELECT count(*) FROM samples", "all")
    run("sh", "-ec", "gzip all/a; xz all/b; zstd -q --rm all/c; gzip -k all/d; xz -k all/d")
    assert ask(stethos, "SELECT count(*) FROM samples", "all") == whole
