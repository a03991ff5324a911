"""report, script, evlist and buildid-list beside perf, on perf's own recordings."""

import collections
import gzip
import os
import pty
import subprocess

import pytest

from support import NOBODY
from support.marks import needs_root
from support.profiles import THREADS, report, sample_count, samples, script_lines, table
from support.running import FAILURE

pytestmark = pytest.mark.xdist_group("report")
STATIC = ["-static", "-Wl,--eh-frame-hdr"]  # without that index, perf cannot unwind
LATE = ["-D", 10]


@pytest.fixture(scope="module")
def recordings(runners, build, tmp_path_factory):
    """Of programs without shared libraries, so that every frame has a name in both tools."""
    directory = tmp_path_factory.mktemp("recordings")
    split = build("known_split.c", "-O2", "-g", *STATIC)
    framed = build("known_split.c", "-O1", "-g", *STATIC, "-fno-omit-frame-pointer")
    threads = build(THREADS, "-g", *STATIC, name="threads")
    ways = {
        "dwarf": ["-e", "cpu-clock:u", "--call-graph", "dwarf,2048", *LATE, split, 60, 3],
        "fp": ["-e", "cpu-clock:u", "-g", *LATE, framed, 60, 3],
        "flat": ["-e", "cpu-clock:u", "--sample-cpu", *LATE, split, 60],
        "threads": ["-e", "cpu-clock:u", "--sample-cpu", threads, "90=[NET 0]", "30=a b c"],
        "group": ["-e", "{cpu-clock:u,task-clock:u}", split, 40],
        "faults": ["-e", "page-faults:u", "-c", 1, "-d", split, 1],
    }
    with runners("perf", directory) as perf:
        for name, words in ways.items():
            for _ in range(20):
                perf("record", "-o", name, *words)
                if name not in ("dwarf", "fp", "flat") or not strays(perf, name):
                    break
    return directory


def strays(perf, name):
    """Samples in start-up code, where the tools differ by design: see docs/report.md."""
    leaves = perf("script", "-i", name, "-G", "-F", "ip,sym").stdout.split()[1::2]
    return set(leaves) - {"sixty", "thirty", "ten", "spin"}


@pytest.fixture
def both(stethos, perf, recordings):
    def run(command, name, options):
        if "{busy_cpu}" in options:
            first = samples(stethos, "-i", recordings / name)[0]
            options = options.format(busy_cpu=first["cpu"])
        words = [command, "-i", recordings / name, *options.split()]
        return stethos(*words), perf(*words)

    return run


@pytest.mark.parametrize(
    "name, options",
    [
        ("flat", ""),
        ("flat", "-n --show-total-period"),
        ("flat", "--sort dso,symbol"),
        ("flat", "--sort cpu"),
        ("flat", "--sort srcline"),
        ("flat", "--sort srcfile"),
        ("flat", "--percent-limit 20"),
        ("flat", "-t , -n"),
        ("flat", "-F sample,symbol"),
        ("flat", "--symbols sixty,ten"),
        ("flat", "--symbols sixty,ten --percentage relative"),
        ("flat", "--dsos known_split"),
        ("flat", "--time 10%/2 -n"),
        ("flat", "--time 0%-50% -n"),
        ("threads", "--sort comm"),
        ("threads", "--sort pid"),
        ("threads", "--sort comm --cpu {busy_cpu} -n"),
        ("group", ""),
        ("group", "--no-group -n"),
        ("dwarf", "--no-inline -g none"),
        ("dwarf", "--no-inline --no-children"),
        ("dwarf", "--no-inline --max-stack 2 -g none"),
        ("fp", "--no-inline --no-children -g none"),
    ],
)
def test_tables_have_perfs_rows(both, name, options):
    ours, theirs = both("report", name, f"--stdio {options}")
    # Rows of equal weight come in no particular order.
    assert table(ours) and sorted(table(ours)) == sorted(table(theirs))


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--no-children",
        "-g caller --no-children",
        "-g callee",
        "-g fractal,0.5,caller",
        "-g fractal,callee --no-children",
        "-g flat --no-children",
        "-g folded,count --no-children",
        "-g graph,20",
        "-g graph,0.5,caller,period",
        "-G --no-children",
    ],
)
def test_call_graphs_are_drawn_as_perf_draws_them(both, options):
    def blocks(result):
        lines = [line.rstrip() for line in result.stdout.splitlines() if not line.startswith("#")]
        return sorted(" ".join(lines).replace("  ", " ").split()), len(list(filter(None, lines)))

    ours, theirs = both("report", "dwarf", f"--stdio --no-inline --percent-limit 5 {options}")
    assert "descend" in ours.stdout and blocks(ours) == blocks(theirs)


@pytest.mark.parametrize(
    "name, options",
    [
        ("flat", ""),
        ("flat", "--ns"),
        ("flat", "-F +pid,-period"),
        ("flat", "-F comm,pid,tid,cpu,time,event,ip,sym,symoff,dso"),
        ("flat", "-F ip,srcline --symbols sixty,ten"),
        ("flat", "-F time,misc"),
        ("flat", "--reltime"),
        ("flat", "--deltatime"),
        ("flat", "--symbols ten"),
        ("flat", "--time 20%-40%"),
        ("threads", "-F comm,tid,time"),
        ("threads", "-F comm,tid,time --cpu {busy_cpu}"),
        ("threads", "-F tid,time --show-task-events"),
        ("group", ""),
        ("faults", "-F tid,addr,ip"),
        ("fp", "--no-inline --max-stack 4"),
        ("fp", "--no-inline --max-stack 2"),
        ("fp", "--no-inline -G"),
        ("dwarf", "--no-inline"),
        ("dwarf", "-F ip,sym"),
    ],
)
def test_script_prints_perfs_lines(both, name, options):
    ours, theirs = both("script", name, options)
    assert script_lines(ours) and script_lines(ours) == script_lines(theirs)


def test_lines_and_inlined_calls_are_addr2lines(stethos, run, recordings, build):
    program = build("known_split.c", "-O2", "-g", *STATIC)
    lines = {}
    for sample in samples(stethos, "-i", recordings / "dwarf", "-F", "+srcline"):
        leaf = [frame for frame in sample["stack"] if frame["ip"] == sample["ip"]]
        if "work" in [frame["symbol"] for frame in sample["stack"]]:
            lines[sample["ip"]] = [(frame["symbol"], frame["line"]) for frame in leaf]
    assert max(map(len, lines.values())) == 2
    for address, ours in lines.items():
        said = run("addr2line", "-fie", program, address).stdout.splitlines()
        places = [int(place.split()[0].rsplit(":", 1)[1]) for place in said[1::2]]
        assert ours == list(zip(said[::2], places))


def test_json_has_the_numbers_of_the_text(stethos, recordings):
    options = ["-i", recordings / "dwarf", "--no-inline", "-g", "none"]
    rows = report(stethos, *options)["events"][0]["rows"]
    shown = [line.split() for line in table(stethos("report", *options, "-n"))]
    assert [(row[0], row[1], int(row[2]), row[-1]) for row in shown] == [
        (
            f"{row['children']['percent']:.2f}%",
            f"{row['self']['percent']:.2f}%",
            row["self"]["samples"],
            row["symbol"],
        )
        for row in rows
    ]


def test_thread_filters_select_their_samples(stethos, recordings):
    source = ["-i", recordings / "threads"]
    everything = samples(stethos, *source)
    chosen = [each for each in everything if each["comm"] == "a b c"]
    assert chosen and samples(stethos, *source, "--comms", "a b c") == chosen
    assert samples(stethos, *source, "--pid", chosen[0]["pid"]) == everything
    assert {each["tid"] for each in samples(stethos, *source, "--tid", chosen[0]["tid"])} == {
        chosen[0]["tid"]
    }
    rows = report(stethos, *source, "--sort", "tid")["events"][0]["rows"]
    counts = collections.Counter(each["tid"] for each in everything)
    assert [row["self"]["samples"] for row in rows] == sorted(counts.values(), reverse=True)


def test_what_a_recording_says_of_itself(both):
    for command, options in [("evlist", ""), ("evlist", "-F"), ("buildid-list", "")]:
        ours, theirs = both(command, "group", options)
        assert table(ours) and set(table(ours)) <= set(table(theirs))
    ours, theirs = both("report", "flat", "--stats")
    assert sample_count(ours) == sample_count(theirs) > 0
    for command in ("report", "script"):
        ours, theirs = both(command, "flat", "--header-only")
        wanted = ("# hostname", "# os release", "# arch", "# nrcpus", "# cmdline", "# time of")
        ours, theirs = (
            [line for line in result.stdout.splitlines() if line.startswith(wanted)]
            for result in (ours, theirs)
        )
        assert len(ours) == 8 and ours == theirs


def test_pipes_and_gzip_read_like_the_file(stethos, perf, recordings, tmp_path):
    data = (recordings / "fp").read_bytes()
    expected = stethos("script", "-i", recordings / "fp").stdout
    (tmp_path / "packed.gz").write_bytes(gzip.compress(data))
    assert stethos("script", "-i", "packed.gz").stdout == expected
    assert stethos("script", "-i", "-", input=data).stdout == expected
    piped = perf("inject", "-i", recordings / "fp", "-o", "-").data
    assert stethos("script", "-i", "-", input=piped).stdout == expected


def test_a_closed_pipe_ends_it_quietly(stethos, recordings):
    reader, writer = os.pipe()
    os.close(reader)
    assert stethos("script", "-i", recordings / "dwarf", stdout=writer, status=None).stderr == ""
    os.close(writer)


def test_a_full_disk_is_an_error(stethos, recordings):
    with open("/dev/full", "w") as full:
        for command in ("report", "script", "collapse", "flame -o -"):
            said = stethos(*command.split(), "-i", recordings / "fp", stdout=full, status=1).stderr
            assert "space" in said


def test_a_terminal_gets_a_pager_and_colour(stethos, recordings, tmp_path):
    def paged(*options, **env):
        master, terminal = pty.openpty()
        env |= {"PAGER": "cat >paged", "TERM": "xterm"}
        stethos("report", "--stdio", "-i", recordings / "flat", *options, stdout=terminal, env=env)
        os.close(master), os.close(terminal)
        return (tmp_path / "paged").read_text()

    assert "\x1b[31m" in paged()
    assert "sixty" in paged(NO_COLOR=1) and "\x1b" not in paged(NO_COLOR=1)
    assert "\x1b" not in stethos("report", "-i", recordings / "flat", stdout=subprocess.PIPE).stdout


@needs_root
def test_another_users_file_needs_force(stethos, recordings, tmp_path):
    (tmp_path / "perf.data").write_bytes((recordings / "flat").read_bytes())
    os.chown(tmp_path / "perf.data", NOBODY, NOBODY)
    assert "-f" in stethos("report", status=1).stderr
    assert "sixty" in stethos("report", "-f").stdout


@pytest.mark.parametrize(
    "words, said",
    [
        ("report --sort symbl", "symbol"),
        ("report -g sideways", "sideways"),
        ("report --time soon", "soon"),
        ("report --percent-limit lots", "lots"),
        ("script -F comm,tiem", "time"),
        ("script -F addr", "addr"),
        ("script --cpu 0,x", "0,x"),
        ("reprot", "report"),
    ],
)
def test_wrong_requests_are_named(stethos, recordings, words, said):
    assert said in stethos(*words.split(), "-i", recordings / "fp", status=FAILURE).stderr
