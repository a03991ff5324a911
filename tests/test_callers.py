"""The command lines of the programs that call perf, and the texts that they look for."""

import glob
import os
import re
import shutil
import sys

import pytest


@pytest.fixture(scope="module")
def app(build):
    return build("known_split.c", "-O2", "-g", "-Wl,--emit-relocs")


@pytest.fixture
def shell(run, binary, tmp_path):
    """Runs a command line with stethos as the perf on PATH."""
    (tmp_path / "perf").symlink_to(binary)
    return lambda line, **options: run(
        "bash", "-eo", "pipefail", "-c", f"PATH={tmp_path}:$PATH; {line}", **options
    )


@pytest.mark.parametrize(
    "words, attribute",
    [
        ("'-F 99'", "sample_freq }: 99,"),  # as 0x passes it
        ("-F +99", "sample_freq }: 99,"),
        ("'--freq= 99'", "sample_freq }: 99,"),
        ("--fre 99 -m 64,16", "sample_freq }: 99,"),
        ("-c 7 --no-count -F99", "sample_freq }: 99,"),
        ("'-e page-faults' '-c 7'", "sample_period, sample_freq }: 7,"),
        ("-o other --no-output --no-snapshot --call-graph 'dwarf, 8192'", "CALLCHAIN"),
    ],
)
def test_each_spelling_of_a_value(shell, words, attribute):
    assert attribute in shell(f"perf record {words} true; perf evlist -v").stdout


def test_a_separator_may_be_a_space(shell):
    assert re.search(r"^\d+  page-faults", shell("perf stat '-x ' -e page-faults true").stderr)


def test_cargo_flamegraph(shell, app):
    shell(f"perf record -F 997 --call-graph dwarf,64000 -g -o perf.data {app} 100")
    printed = shell("perf script --force --no-inline -i perf.data").stdout
    assert re.search(r"^known_split +\d+ +[\d.]+: +\d+ \S+: \n\t *[0-9a-f]+ \w+\+0x", printed, re.M)


def test_hotspot(shell, app):
    options = shell("perf version --build-options").stdout
    assert all(f"{name}: [ on  ]" in options for name in ("aio", "zstd", "libtraceevent"))
    assert {"--sample-cpu", "--switch-events", "--control"} <= {
        *shell("perf record --help").stdout.split()
    }
    flags = "--call-graph dwarf,8192 --aio -z --sample-cpu --mmap-pages 8M --switch-events"
    shell(f"perf record -o perf.data {flags} {app} 100")
    assert "sixty" in shell("perf report --stdio").stdout


def test_bolt(shell, app, tmp_path):
    shell(f"perf record -e cpu-clock:u {app} 100")
    refusal = shell("perf script -F pid,event,addr,ip -f -i perf.data", status=255).stderr
    assert "event do not have ADDR attribute set. Cannot print 'addr' field." in refusal
    assert "MMAP2" in shell("perf script --show-mmap-events --no-itrace -f -i perf.data").stdout
    assert "COMM exec" in shell("perf script --show-task-events --no-itrace -f").stdout
    for perf2bolt in glob.glob("/usr/lib/llvm-*/bin/perf2bolt")[-1:]:
        shell(f"{perf2bolt} -nl -p perf.data -o profile {app}")
        assert " sixty " in (tmp_path / "profile").read_text()


def test_llvm_profgen(shell, app):
    shell(f"perf record {app} 30")
    mapped = shell("perf script --show-mmap-events -F comm,pid -i perf.data").stdout
    pid = re.search(rf"PERF_RECORD_MMAP2 (\d+)/.* r-xp {app}$", mapped, re.M)[1]
    assert str(app) in shell(f"perf script --show-mmap-events -F ip,brstack --pid {pid}").stdout


def test_jmh(shell, app):
    for flags in ["", "--delay 1", "--field-separator , --interval-print 100", "-d -d -d"]:
        assert "page-faults" in shell(f"perf stat --log-fd 2 {flags} sleep 0.01").stderr
    shell(f"perf record --freq 1000 --event cpu-clock --output perf.bin {app} 100")
    printed = shell("perf script --fields time,event,ip,sym,dso --input perf.bin").stdout
    assert re.search(rf"^ *[\d.]+: cpu-clock\S*: +[0-9a-f]+ sixty \({app}\)$", printed, re.M)


PYPERF = """
import os, subprocess, time
os.mkfifo("control"), os.mkfifo("answer")
line = f"perf record --pid {os.getpid()} --output out --control fifo:control,answer"
perf = subprocess.Popen(line.split())
with open("control", "w", buffering=1) as control, open("answer") as answer:
    for word in "enable", "disable", "stop":
        print(word, file=control)
        assert answer.readline().strip("\\0") == "ack\\n"
        until = time.process_time() + 0.1
        while time.process_time() < until:
            pass
assert perf.wait() == 0
"""


def test_pyperf(shell, tmp_path):
    (tmp_path / "hook.py").write_text(PYPERF)
    shell(f"{sys.executable} hook.py")
    assert "python" in shell("perf report -i out --sort comm").stdout


@pytest.mark.slow
@pytest.mark.parametrize("caller", ["gprof2dot", "pyperf"])
def test_the_real_caller(shell, app, tmp_path, caller):
    if not shutil.which(caller):
        pytest.skip(f"this needs {caller}, which './dev test -m slow' installs")
    if caller == "gprof2dot":
        shell(f"perf record -g -- {app} 100")
        assert '"main:known_split" -> ' in shell("perf script | c++filt | gprof2dot -f perf").stdout
    else:
        shell("pyperf timeit --hook perf_record -p 1 -n 1 -w 1 -l 20000 'sum(range(500))'")
        (name,) = (name for name in os.listdir(tmp_path) if name.startswith("perf.data."))
        assert "builtin_sum" in shell(f"perf report -i {name}").stdout
