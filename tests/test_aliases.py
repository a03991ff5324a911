"""Standing in for other tools."""

import os
import re

import pytest

from support.aliases import NAMES
from support.running import FAILURE

WROTE = r"\[ perf record: Captured and wrote [\d.]+ MB perf.data \((\d+) samples\) \]\n"


@pytest.fixture
def shell(run, binary, tmp_path):
    """Runs a command line with the links first on PATH."""
    links = tmp_path / "links"
    links.mkdir()
    for name in NAMES:
        (links / name).symlink_to(binary)
    return lambda line, **options: run(
        "bash", "-eo", "pipefail", "-c", f"PATH={links}:$PATH; {line}", **options
    )


@pytest.fixture(scope="module")
def app(build):
    return f"{build('known_split.c', '-O2', '-g', '-fomit-frame-pointer')} 30"


@pytest.mark.sampled
def test_perf_keeps_perfs_messages_and_gives_whole_stacks(shell, stethos, app):
    assert re.fullmatch(r"perf version 7\.3\.\S+\n", shell("perf --version").stdout)
    count = re.fullmatch(WROTE, shell(f"perf record -g {app}").stderr)[1]
    assert len(shell("perf script -G").stdout.splitlines()) == int(count)
    report = shell("perf --no-pager report --stdio")
    assert report.stderr == "" and "stethos" not in report.stdout
    assert len(report.stdout) < len(stethos("report").stdout)
    folded = shell("perf script | stackcollapse-perf.pl | tee folded").stdout
    assert re.search(r";_start;.*;main;.*sixty.* \d+$", folded, re.M)
    picture = shell("flamegraph.pl --title Mine folded").stdout
    assert "<svg" in picture and "Mine" in picture and "sixty" in picture
    assert "standard input is empty" in shell("! true | flamegraph.pl 2>&1 >out").stdout
    assert shell("cat out").stdout == ""


@pytest.mark.parametrize("words", ["-vv", "version --build-options"])
def test_perf_lists_the_features_when_asked(shell, words):
    version, *features = shell(f"perf {words}").stdout.splitlines()
    assert version.startswith("perf version") and all(": [ " in line for line in features)
    assert "                  zstd: [ on  ]  # HAVE_ZSTD_SUPPORT" in features


@pytest.mark.parametrize("flag", ["", "-z"])
def test_perf_compresses_only_when_asked(shell, app, flag):
    stats = shell(f"perf record {flag} {app}; perf report --stats").stdout
    assert ("COMPRESSED" in stats) == bool(flag)


def test_perf_pours_into_a_pipe_and_reads_from_one(shell, app, tmp_path):
    assert "known_split" in shell(f"perf record {app} | perf inject -b | perf report").stdout
    assert not (tmp_path / "perf.data").exists()
    assert shell("perf record -o kept echo hello | cat").stdout == "hello\n"
    assert "stats for 'pipe':" in shell("perf stat record -o - true | perf stat report").stderr


def test_perf_benchmarks_once_and_at_one_size(shell):
    printed = shell("perf bench mem memcpy").stdout
    assert len(re.findall(r"^ +[\d.]+ [GM]B/sec$", printed, re.M)) == 1 and "9 runs" not in printed


def test_oprofiles_names(shell, app):
    assert "Profiling done" in shell(f"operf {app} 2>&1").stdout
    assert "symbol name" in shell("opreport -l").stdout
    assert "Total samples for file" in shell("opannotate --source").stdout
    assert "Event counts" in shell("ocount true").stdout


def test_difffolded_and_trace2heatmap(shell, tmp_path):
    (tmp_path / "old").write_text("a;b 1\na;c 3\n")
    (tmp_path / "new").write_text("a;b 6\na;d 2\n")
    assert shell("difffolded.pl old new").stdout == "a;b 1 6\na;c 3 0\na;d 0 2\n"
    assert shell("difffolded.pl -n old new").stdout == "a;b 2 6\na;c 6 0\na;d 0 2\n"
    assert shell("difffolded.pl - new <old").stdout == shell("difffolded.pl -- old new").stdout
    assert "two files" in shell("difffolded.pl old", status=FAILURE).stderr
    picture = shell("trace2heatmap.pl --unitstime=us --unitslatency=us", input="1 5\n2000000 9\n")
    assert "<svg" in picture.stdout and not list(tmp_path.glob("*.svg"))


def test_tasks_are_listed_as_perf_lists_them(shell, perf):
    shell("perf record sh -c 'sh -c \"sleep 0; true\" | cat'")
    ours = shell("perf report --tasks").stdout.splitlines()
    assert sorted(line.split("|")[1] for line in ours[1:]) == ["  sleep", " cat", " sh", "sh"]
    theirs = perf("report", "--tasks").stdout.splitlines()
    assert sorted(ours) == sorted(line for line in theirs if "swapper" not in line)


def test_per_thread_leaves_out_children(shell, app):
    line = f"sh -c '{app}; true'; perf script -F comm"
    assert "known_split" in shell(f"perf record {line}").stdout
    assert "known_split" not in shell(f"perf record --per-thread {line}").stdout


@pytest.mark.parametrize(
    "line, offered",
    [
        ("perf rec", "record"),
        ("perf help tim", "timechart"),
        ("perf sched lat", "latency"),
        ("perf record --call-g", "--call-graph"),
        ("perf sched timehist --wakeu", "--wakeups"),
        ("perf stat -e page-f", "page-faults"),
    ],
)
def test_perfs_own_completion_works(shell, line, offered):
    script = "/usr/share/bash-completion/completions/perf"
    if not os.path.exists(script):
        pytest.skip("perf's completion for bash is not installed")
    typed = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}"
    result = shell(f"bash -O extglob -c '. {script}; {typed}; _perf; echo ${{COMPREPLY[*]}}'")
    assert result.stdout.split() == [offered] and "stethos" not in result.stderr
