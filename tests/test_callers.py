"""The command lines of the programs that call perf, and the texts that they look for."""

import glob
import json
import os
import re
import sys

import pytest

from support.runtimes import runtime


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


def test_opposites_and_signs(shell, app):
    shell(f"perf record -m ,16 -g --no-call-graph {app} 30")
    assert "CALLCHAIN" not in shell("perf evlist -v").stdout
    shell(f"perf record -g {app} 100")
    text = shell("perf report --stdio -q --no-quiet --no-call-graph --percent-limit 45%").stdout
    assert (
        "# Samples" in text
        and "sixty" in text
        and "thirty" not in text
        and "--" not in text[text.index("# ...") :]
    )


def test_keys_may_have_spaces_and_the_last_list_counts(shell, app):
    shell(f"perf record -e 'cpu-clock/ freq = 999 /' {app} 30")
    plain = shell("perf report --stdio -s comm,dso").stdout
    for words in "-s 'comm, dso'", "-s 'comm dso'", "-s sym -s comm,dso --stdio-color=false":
        assert shell(f"perf report --stdio {words}").stdout == plain


def test_either_end_of_a_span_may_be_left_out(shell, app):
    shell(f"perf record {app} 30")
    times = shell("perf script --ns -F time").stdout.replace(":", "").split()
    middle = len(times) // 2
    for span, count in (f",{times[middle]}", middle + 1), (
        f"{times[middle]},",
        len(times) - middle,
    ):
        assert len(shell(f"perf script -F time --time {span}").stdout.split()) == count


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
    perf2bolt = max(glob.glob("/usr/lib/llvm-*/bin/perf2bolt"), default=None)
    shell(f"{perf2bolt or pytest.skip('BOLT is not installed')} -nl -p perf.data -o profile {app}")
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


# ---- What perf's own tests ask for


def test_the_header_has_the_topology(shell, run):
    shell("perf record true")

    def topology(text):
        return re.findall(r"^# (cpuid.*|sibling.*|CPU \d+: Core ID \d+, Die ID \d+)", text, re.M)

    ours = topology(shell("perf report --header-only -I").stdout)
    run("perf", "record", "-o", "theirs", "true")
    assert len(ours) > 3 and ours == topology(
        shell("perf script --header-only -I -i theirs").stdout
    )
    assert ours == topology(run("perf", "report", "--header-only", "-I").stdout)


def test_cgroups_are_there_for_both(shell, run, app):
    if os.geteuid():
        pytest.skip("the kernel tells only root of new cgroups")
    shell(f"perf record -g --all-cgroups {app} 30")
    with open("/proc/self/cgroup") as file:
        paths = dict(line.strip().split(":", 2)[1:] for line in file)
    assert shell("perf script -F cgroup").stdout.split()[-1] in paths.values()
    theirs = run("perf", "report", "-q", "-g", "none", "--no-children", "--sort", "cgroup").stdout
    assert theirs.split() == ["100.00%", paths.get("perf_event") or paths[""]]


def test_a_span_may_have_a_space_and_no_real_end(shell, app):
    shell(f"perf record {app} 10")
    everything = shell("perf script").stdout
    assert shell(f"perf script --time '0, {2**64 // 1000}'").stdout == everything != ""


@pytest.mark.parametrize("flag", ["-B", "--mmap2-buildid-all", "-b --convert-callchain"])
def test_inject_gives_build_ids(shell, app, flag):
    shell(f"perf record -g -o - {app} 10 | perf inject {flag} -o out")
    assert str(app) in shell("perf buildid-list -i out").stdout


def test_raw_stacks_are_not_passed_off_as_chains(shell, perf):
    perf("record", "--call-graph", "dwarf", "true")
    assert (
        "raw stacks"
        in shell("perf inject --convert-callchain -i perf.data -o out", status=1).stderr
    )


def test_stat_as_perf_7_3(shell):
    def stat(flags, **options):
        return shell(f"perf stat {flags} true", **options).stderr

    faults, clock = (json.loads(line) for line in stat("-j -M page_faults_per_second").splitlines())
    rate = 1000 * float(faults["counter-value"]) / float(clock["counter-value"])
    assert float(faults["metric-value"]) == pytest.approx(rate, rel=0.001)
    assert re.fullmatch(r"cs_per_second,\n[\d.]+,\n", stat("-x, --metric-only -M cs_per_second"))
    shown = stat("--hide-zero-events -e page-faults,alignment-faults,software/config=999/")
    assert "page-faults" in shown and "alignment" not in shown and "<not supported>" in shown
    assert "No supported events found" in stat("-e software/config=999/", status=1)


def test_rows_of_a_summary_end_as_perfs_do(shell):
    if os.geteuid():
        pytest.skip("tracing needs root")
    summary = shell("perf trace -s cat /dev/null").stderr
    assert re.search(r"stddev\n.*\n +close .*\d%\n", summary, re.S)


def test_script_prints_counts_as_perf_does(shell, perf):
    printed = shell("perf stat record -e page-faults -o - true | perf script -i -").stdout
    assert re.fullmatch(r"CPU +THREAD +VAL .* EVENT\n -1 +\d+ +[1-9].* page-faults\n", printed)
    perf("stat", "record", "-e", "page-faults", "true")
    assert shell("perf script").stdout == perf("script").stdout


# ---- The real programs


@pytest.mark.slow
def test_the_real_gprof2dot(shell, app):
    shell(f"perf record -g -- {app} 100")
    graph = shell(f"perf script | c++filt | {runtime('gprof2dot')} -f perf").stdout
    edges = re.findall(r'"(\w+):[^"]*" -> "(\w+):', graph)
    assert {("main", "descend"), ("work", "sixty"), ("work", "thirty")} <= set(edges)


@pytest.mark.slow
def test_the_real_pyperf(shell, tmp_path):
    flags = "--hook perf_record -p 1 -n 1 -w 1 -l 20000"
    shell(f"{runtime('pyperf')} timeit {flags} 'sum(range(500))'")
    recordings = list(tmp_path.glob("perf.data.*"))  # of the warm-up and of the run
    assert len(recordings) == 2
    for path in recordings:
        assert "builtin_sum" in shell(f"perf report -i {path}").stdout


@pytest.mark.slow
def test_the_real_0x(shell, tmp_path):
    (tmp_path / "sudo").write_text('#!/bin/sh\n[ "$1" != -E ] || shift\nexec "$@"\n')
    (tmp_path / "sudo").chmod(0o755)
    (tmp_path / "app.js").write_text(
        "function spin() { let sum = 0; for (let i = 0; i < 3e8; i++) sum += i % 7; }; spin();"
    )
    shell(f"{runtime('0x')} --kernel-tracing --output-dir out -- node app.js")
    # It tells JavaScript from libraries by the form of the names in a perf map.
    assert re.search(
        r'"name":"\*spin \S+app\.js:1:14"', (tmp_path / "out/flamegraph.html").read_text()
    )


@pytest.mark.slow
def test_the_real_hotspot(shell, app, tmp_path):
    flags = "--call-graph dwarf,8192 --aio --sample-cpu --switch-events"
    samples = re.search(r"(\d+) samples", shell(f"perf record {flags} {app} 100").stderr)[1]
    parser = f"{runtime('hotspot-perfparser')} --input perf.data"
    assert re.search(rf"^samples: {samples}$", shell(f"{parser} --print-stats").stdout, re.M)
    shell(f"{parser} --output parsed")
    assert all(name in (tmp_path / "parsed").read_bytes() for name in (b"sixty", b"descend"))


@pytest.mark.slow
def test_the_real_autofdo_reads_every_sample(shell, app):
    """Its reader is quipper, which pprof's perf_to_profile has too. Debian's version goes on to
    write an empty profile, as it does from perf's own files."""
    samples = re.search(r"(\d+) samples", shell(f"perf record {app} 100").stderr)[1]
    flags = f"--binary={app} --profile=perf.data --use_lbr=false --out=out --logtostderr"
    log = shell(f"{runtime('create_llvm_prof')} {flags}").stderr
    assert int(re.search(r"Number of events stored: (\d+)", log)[1]) > int(samples) > 100
