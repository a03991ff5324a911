"""latency, on functions that sleep for known times. A busy machine may only make them longer."""

import json
import math
import shutil
import xml.dom.minidom

import pytest

from support.probing import awk_pairs, need_uprobes, probes_on

MS = 1_000_000


@pytest.fixture
def program(stethos, build, tmp_path):
    need_uprobes(stethos)
    copy = shutil.copy(build("known_latencies.c", "-O0", "-g"), tmp_path / "app")
    yield copy
    assert probes_on(copy) == []


def timed(stethos, *words):
    return json.loads(stethos("latency", "--json", *words).stdout)


def counts(result):
    return {tuple(group["by"].values()): group["count"] for group in result["groups"]}


def test_known_sleeps_give_their_percentiles(stethos, program, tmp_path):
    result = timed(stethos, "-x", program, "nap", "--slowest", 2, "--heatmap", "h.svg", program)
    (group,) = result["groups"]
    assert (group["count"], result["without_end"], result["without_start"]) == (100, 0, 0)
    assert 1 * MS <= group["min_ns"] <= group["p50_ns"] < group["p90_ns"] < group["p99_ns"]
    assert group["min_ns"] < 10 * MS <= group["p90_ns"] < 200 * MS <= group["p99_ns"]
    assert group["mean_ns"] == group["total_ns"] // 100
    assert sum(band["count"] for band in group["histogram"]) == 100
    assert result["slowest"][0]["duration_ns"] == group["max_ns"]
    for call in result["slowest"]:
        stack = [frame["symbol"] for frame in call["stack"]]
        assert stack[:4] == ["nap", "rare_caller", "naps", "main"]
    assert "Latency of nap" in xml.dom.minidom.parse(str(tmp_path / "h.svg")).toxml()


def test_threads_are_split_by_a_variable_and_the_result(stethos, program):
    result = timed(stethos, "-x", program, "nap", "--by", "milliseconds,retval", program, "threads")
    assert counts(result) == {("3", "-3"): 5, ("13", "-13"): 5, ("23", "-23"): 5}
    for group in result["groups"]:
        assert group["min_ns"] >= int(group["by"]["milliseconds"]) * MS


def test_recursion_beyond_what_the_kernel_follows_stays_in_step(stethos, program):
    raw = stethos("latency", "-x", program, "descend", "--raw", "--", program, "recursion")
    lengths = [int(line.split()[1]) for line in raw.stdout.splitlines()]
    assert len(lengths) == 64 and "6 without an end, 0 without a start" in raw.stderr
    assert all(outer - inner >= 1000 for inner, outer in zip(lengths, lengths[1:]))
    assert lengths[0] >= 7000


def test_a_call_that_never_returns_is_counted_and_harms_no_other(stethos, program):
    text = stethos("latency", "-x", program, "leap,nap", "--", program, "jumps").stdout
    assert text.split()[:7] == ["count", "mean", "p50", "p90", "p99", "max", "total"]
    row = text.splitlines()[1].split()
    assert (row[0], row[-1]) == ("1", "leap") and (row[2] == "s" or float(row[1]) >= 50)
    assert "Unpaired: 1 without an end, 0 without a start." in text and "#" * 40 in text


def test_exceptions_pass_through(stethos, program, build):
    shutil.copy(build("probed.cc", "-O2", "-g"), program)
    result = timed(stethos, "-x", program, "thrower", "--by", "value,retval", "--", program)
    assert counts(result) == {("0", "0"): 1, ("2", "2"): 1} and result["without_end"] == 1


def test_a_recording_gives_what_awk_makes_of_perfs_script(stethos, perf, run, program):
    events = f"uprobe:{program}:nap_in=nap,uprobe:{program}:nap_out=nap%return"
    stethos("record", "-N", "-e", events, program, "threads")
    pipeline = awk_pairs("nap_in", "nap_out")
    expected = run("sh", "-c", pipeline, input=perf("script").stdout).stdout
    assert len(expected.splitlines()) == 15
    assert run("sh", "-c", pipeline, input=stethos("script").stdout).stdout == expected
    between = ["-i", "perf.data", "--from", "nap_in", "--to", "probe_app:nap_out"]
    assert stethos("latency", *between, "--raw").stdout == expected
    assert list(counts(timed(stethos, *between, "--by", "tid")).values()) == [5, 5, 5]
    assert "no field 'size'" in stethos("latency", *between, "--key", "size", status=1).stderr
    assert "no field 'size'" in stethos("latency", *between, "--by", "size", status=1).stderr
    assert "would replace" in stethos("latency", *between, "-o", "perf.data", status=1).stderr
    assert (
        "no tracepoint block:" in stethos("latency", "-i", "perf.data", "--block", status=1).stderr
    )


@pytest.mark.parametrize("count, error", [(999, 0), (20_000, 0.004)])
def test_percentiles_of_system_calls_match_the_raw_times(stethos, program, count, error):
    copying = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={count}", "status=none"]
    stethos("record", "-N", "-e", "raw_syscalls:*", *copying)
    words = ["-i", "perf.data", "--syscall", "write"]
    raw = stethos("latency", *words, "--raw", "--ns").stdout
    times = sorted(int(line.split()[1]) for line in raw.splitlines())
    (group,) = timed(stethos, *words)["groups"]
    assert (group["count"], group["total_ns"], group["exact"]) == (count, sum(times), not error)
    for share in (50, 90, 99):
        truth = times[math.ceil(count * share / 100) - 1]
        assert group[f"p{share}_ns"] == pytest.approx(truth, rel=error)
    for band in group["histogram"]:
        assert band["count"] == sum(band["from_ns"] <= time < band["below_ns"] for time in times)


def test_live_system_calls_and_events(stethos, program):
    result = timed(stethos, "--syscall", "*sleep", "--", program, "threads")
    assert counts(result) == {("clock_nanosleep",): 15} and result["groups"][0]["min_ns"] >= 3 * MS
    rest = timed(stethos, "--syscall", "!close,mmap", "true")
    assert ("brk",) in counts(rest) and not {("close",), ("mmap",)} & set(counts(rest))
    quick = f"uprobe:{program}:quick"
    gaps = timed(stethos, "--from", quick, "--to", quick, "--", program, "calls", 10)
    assert (gaps["count"], gaps["without_end"], gaps["without_start"]) == (9, 1, 1)
    idle = stethos("latency", "--syscall", "mount", "--", "sh", "-c", "exit 3", status=3)
    assert "nothing was timed for mount" in idle.stderr


@pytest.mark.parametrize(
    "names, kills, returns", [("rt_sigreturn", 0, 5), ("kill", 5, 0), ("!exit_group,execve", 5, 5)]
)
def test_returns_from_signal_handlers(stethos, program, names, kills, returns):
    script = "trap : USR1; for i in 1 2 3 4 5; do kill -USR1 $$; done"
    result = timed(stethos, "--syscall", names, "--by", "syscall", "--", "bash", "-c", script)
    found = counts(result)
    assert (found.get(("kill",), 0), found.get(("rt_sigreturn",), 0)) == (kills, returns)
    assert (result["without_end"], result["without_start"]) == (0, 0)


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("", 129, "give one of a function"),
        ("--from a:b", 129, "need each other"),
        ("--block --raw --json", 129, "--raw excludes"),
        ("-x app --block", 129, "about a function"),
        ("--block -p 1", 1, "needs the whole machine"),
        ("--syscall raed true", 1, "Did you mean 'read'"),
        ("--from cpu-clock --to cpu-clock true", 1, "not a tracepoint"),
        ("-x app na*,nap true", 1, "nap is named twice"),
        ("--syscall read -o x --heatmap x true", 129, "different files"),
        ("--syscall read --heatmap no/x sleep 100", 1, "cannot write no/x"),
        ("--syscall read --flame no/x true", 1, "a directory that you can write to.\n"),
        ("-x app nap:2 true", 1, "use --from and --to"),
        ("-x app nap --by seconds true", 1, "In scope there: milliseconds"),
    ],
)
def test_mistakes_are_explained(stethos, program, words, status, message):
    assert message in stethos("latency", *words.split(), status=status).stderr


def test_reading_an_argument_of_unoptimised_code_hides_no_caller(stethos, program):
    printed = stethos("latency", "-x", program, "nap $params", "--slowest", 1, program).stdout
    assert "main (app)" in printed and "[uprobes]" not in printed
