"""Flags of report, script, record and sched that came from perf 7, beside it on the same file."""

import re

import pytest

from support.made import MadeFile
from support.marks import needs_root
from support.profiles import names, samples
from support.tracefiles import FIELDS, TraceFile


def rows(result):
    return [line.split() for line in result.stdout.splitlines() if re.match(r" +[\d.]+%", line)]


@pytest.fixture
def made(build, run, tmp_path):
    """Three samples in a function, one in no function, and four in the kernel."""
    program = build("known_split.c", "-O2", "-no-pie")
    sixty = int(re.search(r"^(\w+) T sixty", run("nm", program).stdout, re.M)[1], 16)
    file = MadeFile()
    file.run(program, 0x400000, 0x10000)
    for ip in [sixty] * 3 + [0x900000]:
        file.sample(ip)
    for _ in range(4):
        file.sample(0xFFFFFFFF81000100, mode=1)
    file.write(tmp_path / "perf.data")


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("-U -s dso", [["100.00%", "known_split"]]),
        ("--show-cpu-utilization -s comm", [["100.00%", "50.00%", "50.00%", "known_split"]]),
        ("--ns -s time", [["100.00%", "1.000000000"]]),
    ],
)
def test_report(stethos, newer_perf, made, flags, expected):
    assert rows(stethos("report", *flags.split())) == expected
    if "--ns" not in flags:  # where perf has no rows for a file without a time in its header
        assert rows(newer_perf("report", "--stdio", *flags.split())) == expected


def test_a_dump_ends_with_the_counts(stethos, made):
    printed = stethos("report", "-D").stdout
    assert printed.count("PERF_RECORD_SAMPLE(IP, ") == 8
    assert printed.endswith(stethos("report", "--stats").stdout)


def test_the_ends_of_rounds_are_shown(stethos, newer_perf, tmp_path):
    file = MadeFile()
    for _ in range(3):
        file.sample(0x1000)
        file.add(68, b"", misc=0)
    file.write(tmp_path / "perf.data")
    for words in ["script", "--show-round-events"], ["report", "-D"]:
        for program in stethos, newer_perf:
            assert program(*words).stdout.count("PERF_RECORD_FINISHED_ROUND") == 3
    stethos("inject", "-i", "perf.data", "-o", "copy.data")
    assert newer_perf("report", "-D", "-i", "copy.data").stdout.count("RECORD_FINISHED_ROUND") > 1


def test_mappings_are_perfs(stethos, newer_perf):
    def mapped(program):
        """perf calls every mapping shared."""
        found = re.findall(
            r"(\w+-\w+ r..). (\w+) .*?(\S+)$", program("report", "--mmaps").stdout, re.M
        )
        return sorted(found)

    stethos("record", "--no-compress", "--", "sh", "-c", "(:); :")
    assert mapped(stethos) == mapped(newer_perf) and len(mapped(stethos)) >= 8


@pytest.mark.parametrize(
    "flags, count",
    [
        ("--switch-on kmem:kmalloc", 9),
        ("--switch-off kmem:kfree", 4),
        ("--switch-on kmem:kmalloc --switch-off kmem:kfree", 3),
        ("--switch-on kmem:kmalloc --switch-off kmem:kfree --show-on-off-events", 7),
    ],
)
def test_switching(stethos, newer_perf, tmp_path, flags, count):
    trace = TraceFile()
    events = {"(": "kmem:kmalloc", ")": "kmem:kfree", "x": "power:cpu_idle"}
    for time, letter in enumerate("x(xx)x)(x)x"):
        trace.sample(events[letter], time)
    trace.write(tmp_path / "perf.data")
    words = ["script", "-F", "time,event", *flags.split()]
    if "--switch-on" in words:  # without it, perf goes on after the other
        assert stethos(*words).stdout.split() == newer_perf(*words).stdout.split()
    assert len(stethos(*words).stdout.splitlines()) == count
    assert "no event 'y'" in stethos("report", "--switch-on", "y", status=1).stderr


@needs_root
@pytest.mark.parametrize("part", ["user", "kernel"])
def test_one_part_of_each_stack(stethos, build, part):
    program = build("#include <unistd.h>\nint main() { for (int i = 3e6; i--;) getppid(); }")
    stethos("record", "-g", f"--{part}-callchains", "-e", "cpu-clock:k", "--", program)
    stacks = [names(each) for each in samples(stethos)]
    assert any("main" in stack for stack in stacks) == (part == "user")
    assert any(any("syscall" in str(name) for name in stack[1:]) for stack in stacks) == (
        part == "kernel"
    )


def test_the_delay_before_a_migration(stethos, tmp_path):
    moved = "16s:comm i:pid i:prio i:orig_cpu i:dest_cpu"
    trace = TraceFile(FIELDS | {"sched:sched_migrate_task": moved})
    trace.switch(0, cpu=0, out=7, into=0)
    trace.wake(1000, 7)
    trace.sample("sched:sched_migrate_task", 1300, tid=0, comm="t7", pid=7, dest_cpu=1)
    trace.switch(2000, cpu=1, out=0, into=7)
    trace.switch(2500, cpu=1, out=7, into=0)
    trace.write(tmp_path / "perf.data")
    printed = stethos("sched", "timehist", "--pre-migrations").stdout
    assert printed.split()[-3:] == ["1.000", "0.500", "0.300"] and "pre-mig time" in printed


def test_ftrace_latency(newest_guest):
    sleeper = newest_guest.build(
        "#include <unistd.h>\nint main() { for (int i = 5; i--;) usleep(3000); }"
    )
    printed = newest_guest(f"stethos ftrace latency -T hrtimer_nanosleep {sleeper}").stdout
    counts = re.findall(r"^ +(\d+) - .* ([um ]s) \| +(\d+) \|", printed, re.M)
    assert len(counts) == 22 and re.search(r"count: +5$", printed, re.M)
    assert sum(int(count) for low, unit, count in counts if unit != "us") == 5
    even = "--bucket-range 600 --min-latency 500 --max-latency 2000"
    printed = newest_guest(f"stethos ftrace latency -T hrtimer_nanosleep {even} {sleeper}").stdout
    assert [line.split("|")[0].strip() for line in printed.splitlines()[1:6]] == [
        "0 -  500 us",
        "500 - 1100 us",
        "1.10 - 1.70 ms",
        "1.70 - 2.00 ms",
        "2.00 - ...  ms",
    ]
    assert re.findall(r"\| +(\d+) \|", printed) == ["0", "0", "0", "0", "5"]


def test_the_binaries_of_a_file_without_a_list(stethos, newer_perf, build):
    """perf 7 keeps build ids in the mappings. The C library is only on the stacks."""
    program = build("known_split.c", "-O2", "-fno-omit-frame-pointer")
    newer_perf("record", "-g", "-e", "cpu-clock:u", "-F", 500, program, 50)
    theirs = set(newer_perf("buildid-list").stdout.splitlines())
    assert len(theirs) >= 2 and set(stethos("buildid-list").stdout.splitlines()) == theirs
    stethos("buildid-cache", "--add", program)
    missing = set(stethos("buildid-cache", "--missing", "perf.data").stdout.splitlines())
    assert missing == {line for line in theirs if str(program) not in line}
