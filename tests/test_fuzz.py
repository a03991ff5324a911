"""libFuzzer on every parser, from seeds that we generate: briefly here, at length by ./dev fuzz.

Each target leaves what its commands need in the directory, and returns its seeds, the file that an
input replaces (or None for a word of the command line), and the commands.
"""

import gzip
import json
import os
import re
import shutil
import struct
import time
from pathlib import Path

import pytest

from support import ROOT, WORKLOADS
from support.backends import Relay
from support.framed import FramedFile
from support.heaps import known_heap
from support.layout import unsealed
from support.runtimes import map_of, runtime, tiny_jit
from support.stores import KERNEL, NATIVE, SLEEPING, Segment, row, varints
from support.wallfiles import WallFile
from tools import clickhouse

SECONDS = os.environ.get("FUZZ_SECONDS")
FINDINGS = ROOT / "build-sanitize" / "findings"
NO_FILES = "--symfs corpus --kallsyms /dev/null"
FOLDED = b"main;a;b_[k] 30\nmain;a;c 12.5\nmain;x::y<z>(int) 7\n"


def piped(stethos, *words):
    return unsealed(stethos("record", "--no-compress", "-N", "-o", "-", *words).data)


def perf_data(stethos, perf, run, build):
    split = [build("known_split.c", "-O2", "-g"), 3]
    stethos("record", "-F", 999, "-o", "ours", *split)
    stethos("stat", "record", "-o", "counts", "-e", "cs,task-clock", "true")
    perf("record", "-e", "{faults,cs}:Su", "-c", 20, "-dW", "-o", "group", *split)
    perf("record", "-e", "faults:u", "-c", 20, "--call-graph", "dwarf,256", "-o", "dwarf", *split)
    seeds = [(run.directory / name).read_bytes() for name in ("ours", "counts", "group", "dwarf")]
    seeds += [unsealed(each) for each in seeds[:2]]
    commands = [f"report --stdio --header -I {NO_FILES}", f"script {NO_FILES}", "stat report"]
    commands += [f"{name} {NO_FILES}" for name in ("report -D", "report --mmaps", "c2c report")]
    commands += [f"{name} -o /dev/null {NO_FILES}" for name in ("view", "export --format pprof")]
    return seeds, "perf.data", commands


def own_section(stethos, perf, run, build):
    split = [build("known_split.c", "-O2", "-g"), 3]
    compiled = tiny_jit(build, "load 0 zero run 0 5")
    seeds = [piped(stethos, how, "-F", 999, *split) for how in ("-g", "--wall")]
    seeds.append(piped(stethos, "-g", "-F", 999, "sh", "-c", 'exec "$@" >&2', "sh", *compiled))
    seeds.append(piped(stethos, "-g", "-F", 199, runtime("python3"), WORKLOADS / "hot.py", 60))
    commands = ["script -F +srcline", "flame -o /dev/null", "explain", "explain --threads --json"]
    return seeds, "perf.data", [f"{command} {NO_FILES}" for command in commands]


def digests(stethos, perf, run, build):
    made = FramedFile()
    for pid in range(1, 7):
        made.run(Path(f"/nowhere/{pid}"), 0x1000, 0x1000, pid=pid)
        made.sample(0x1000, pid)
        made.end_frame()
    commands = ["report --stdio --jobs 3", "script --jobs 1 --time 1.000014,2"]
    commands += ["view -o /dev/null --jobs 2 --time 1.000008,2"]
    seeds = [made.write(run.directory / "made").read_bytes()]
    return seeds, "perf.data", [f"{command} {NO_FILES}" for command in commands]


def wakers(stethos, perf, run, build):
    wall = WallFile({1: "main", 2: "child"})
    wall.run(1, 0, 2)
    wall.fork(2, 1, 2)
    wall.sleep(2, 2, 4, by="timer")
    wall.run(2, 4, 8)
    wall.sleep(1, 2, 5, by="pending")
    wall.sleep(1, 5, 9, by=2, earlier=3)
    stethos("record", "--wall", "--no-compress", "-o", "ours", "sh", "-c", "sleep 0.01 | cat")
    seeds = [wall.write(run.directory / "made").read_bytes()]
    seeds.append(unsealed((run.directory / "ours").read_bytes()))
    commands = [
        "collapse --wakers",
        "collapse --critical-path",
        "view --critical-path -o /dev/null",
    ]
    return seeds, "perf.data", [f"{command} {NO_FILES}" for command in commands]


def heaps(stethos, perf, run, build):
    words = ["--no-compress", "-N", "-o", "-", known_heap(build), "family", "mappings"]
    seeds = [unsealed(stethos("heap", "--exact", *words).data)]
    commands = [f"{name} -o /dev/null {NO_FILES}" for name in ("view", "export --format pprof")]
    return seeds, "perf.data", [f"report --stdio {NO_FILES}", *commands]


def tracepoints(stethos, perf, run, build):
    if os.geteuid() != 0:
        pytest.skip("tracepoints need root")
    events = ["sched:sched_process_exec,sched:sched_switch", "kmem:mm_page_alloc/period=40/"]
    seeds = [piped(stethos, "-e", each, "sleep", 0.001) for each in events]
    return seeds, "perf.data", [f"script {NO_FILES}", f"script --json {NO_FILES}"]


def elf(stethos, perf, run, build):
    program = shutil.copy(build("inlines.c", "-O2", "-g", "-Wl,-z,noseparate-code"), run.directory)
    perf("record", "-e", "cpu-clock:u", "-F", 100, "--call-graph", "dwarf,512", program)
    seeds = [(run.directory / "inlines").read_bytes()]
    return seeds, "inlines", ["script -F +srcline --symfs . --kallsyms /dev/null"]


def compiled_code(perf, run, build, script):
    words = ["-k", "mono", "-F", 200, "--call-graph", "dwarf,512", *tiny_jit(build, script)]
    return int(perf("record", "-e", "cpu-clock:u", *words).stdout)


def under_symfs(path):
    seed = path.read_bytes()
    path.unlink()
    return [seed], f"root{path}", ["script -F +srcline --symfs root --kallsyms /dev/null"]


def jitdump(stethos, perf, run, build):
    pid = compiled_code(perf, run, build, "load 0 zero bare 2 two run 0 20 run 2 20")
    return under_symfs(run.directory / f"jit-{pid}.dump")


def perf_map(stethos, perf, run, build):
    return under_symfs(map_of(compiled_code(perf, run, build, "map 0 zero run 0 20")))


def script_text(stethos, perf, run, build):
    stethos("record", "-g", "-F", 999, build("known_split.c", "-O2", "-g"), 3)
    forms = [[], ["--header"], ["-F", "+srcline,+pid,+cpu"], ["-G"]]
    seeds = [stethos("script", *form, status=None).data for form in forms]
    commands = ["collapse text", "collapse --all --tid --addrs --srcline text"]
    return seeds, "text", [*commands, "report --stdio -i text"]


def folded_stacks(stethos, perf, run, build):
    seeds = [FOLDED, b"a;b 1 2\r\na;c 3 1\r\n", FOLDED.decode().encode("utf-16")]
    return seeds, "text", ["flame -o /dev/null text", "flame --flamechart -o /dev/null text"]


def pprof(stethos, perf, run, build):
    stethos("record", "-g", "-F", 999, build("inlines.c", "-O2", "-g"))
    seeds = [gzip.decompress(stethos("export", "--format", "pprof", "-o", "-").data)]
    commands = ["report --stdio -i profile", "export --format pprof -o /dev/null profile"]
    return seeds, "profile", commands


def store(stethos, perf, run, build):
    stack = ["main", ("small", "app", NATIVE, 1), ("", "[kernel.kallsyms]", KERNEL, 0)]
    rows = [row(stack, 3, cgroup="/a"), row("main;poll", 2, event=SLEEPING, service="db")]
    path = Segment(run.directory / "store").add(*rows, losses=(1, 2, 3, 4)).path
    commands = ["report --stdio -s service,sym", "view -o /dev/null --time +0s,+5s", "script"]
    return [path.read_bytes()], f"store/{path.name}", [f"{each} -i store" for each in commands]


def latency_trace(stethos, perf, run, build):
    seeds = [b"1000 20\n2000000 3500\n1500000 7\n", b"time,latency\r\n1.5,2e3\r\n3,4\r\n"]
    return seeds, "text", ["heatmap -o /dev/null text"]


def metric_files(stethos, perf, run, build):
    formulas = {
        "a": "d_ratio(b, 2 * page\\-faults) if #num_cpus > 0 & has_event(e.f) else -1e3 % 7",
        "b": "max(0, min(1, c - duration_time)) ^ source_count(software@config\\=0x3@) | 1 < 2",
        "c": "(1 + .5) / 3 if #smt_on else 2",
    }
    common = {"MetricGroup": "TopdownL1;all", "ScaleUnit": "100%", "MetricThreshold": "a > 0.1"}
    listed = [{"MetricName": name, "MetricExpr": text} | common for name, text in formulas.items()]
    listed.append({"MetricName": "d", "MetricExpr": "E.F:k + cpu@e.f\\,cmask\\=1@"})
    listed.append({"EventName": "e.f", "EventCode": "0x1a0", "UMask": "1", "CounterMask": "2"})
    commands = [f"stat -q --metrics-dir metrics -M {name} true" for name in ("all", "d")]
    return [json.dumps(listed).encode()], "metrics/all.json", commands


def perfconfig(stethos, perf, run, build):
    seeds = [
        b'\xef\xbb\xbf# a\r\n[report]\r\n\tchildren\n sort_order = "a\\" ;b" ; c\n[tui]\ntop=off'
    ]
    commands = ["config --list", "config report.children=no tui.new=a;b fresh.name=1 tui.top"]
    return seeds, str(run.home / ".perfconfig"), commands


def event_syntax(stethos, perf, run, build):
    seeds = [
        b"{cycles:u,r80a2:kp}:S,L1-dcache-loads-misses",
        b"software/config=0,period=10,name='a b',call-graph=dwarf,max-stack=10/u",
        b"mem:0x1000/8:rw,msr/tsc/,sched:sched_s*",
    ]
    return seeds, None, ["record -e @ --no-such-flag"]  # which ends it once the events are parsed


def probe_syntax(stethos, perf, run, build):
    program = build("inlines.c", "-O2", "-g")
    seeds = [
        b"g:n=a+4 x=%di:u32 $params",
        b"inlines.c:20 $vars",
        b"b%return $retval",
        b"c* s->t[1]",
    ]
    return seeds, None, [f"probe -x {program} -D @", f"probe -x {program} -V @"]


TARGETS = [
    perf_data,
    own_section,
    digests,
    wakers,
    heaps,
    tracepoints,
    elf,
    jitdump,
    perf_map,
    script_text,
    folded_stacks,
    pprof,
    store,
    latency_trace,
    metric_files,
    perfconfig,
    event_syntax,
    probe_syntax,
]


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_does_harm(binary, stethos, perf, run, build, tmp_path, target):
    fuzzer = binary.with_name("fuzz")
    if not fuzzer.exists():
        pytest.skip("only ./dev sanitize and ./dev fuzz build the fuzzer")
    seeds, file, commands = target(stethos, perf, run, build)
    (tmp_path / "corpus").mkdir()
    settings = {"FUZZ_COMMANDS": "\n".join(commands)}
    if file:
        settings["FUZZ_FILE"] = tmp_path / file
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes(seeds[0])
    # A target whose command refuses everything would find nothing.
    said = stethos(
        *commands[0].replace("@", "cs" if target is event_syntax else "a").split(), status=None
    )
    assert said.returncode == 0 or "--no-such-flag" in said.stderr, said.stderr

    for number, seed in enumerate(seeds):
        (tmp_path / "corpus" / str(number)).write_bytes(seed)
    fuzz(run, fuzzer, target.__name__, settings)


# Each is busy for as many milliseconds as its last word says.
RUNTIMES = {
    "python3.8": [WORKLOADS / "rounds.py", "steady"],
    "python3.15": [WORKLOADS / "rounds.py", "steady"],
    "java": [WORKLOADS / "Known.java", "calls"],
    "node": [WORKLOADS / "known_shares.js"],
}


@pytest.mark.parametrize("name", RUNTIMES)
def test_no_memory_of_a_runtime_does_harm(binary, run, tmp_path, name):
    fuzzer = binary.with_name("fuzz-runtimes")
    if not fuzzer.exists():
        pytest.skip("only ./dev sanitize and ./dev fuzz build the fuzzer")
    process = run.start(runtime(name), *RUNTIMES[name], 600_000)
    while not process.so_far("stdout") and process.poll() is None:
        time.sleep(0.05)
    (tmp_path / "corpus").mkdir()
    for kind in range(5):
        edits = [struct.pack("<BBHIQ", kind, place, 3, 8, 1) for place in range(1, 4)]
        (tmp_path / "corpus" / str(kind)).write_bytes(b"".join(edits))
    fuzz(run, fuzzer, name, {"FUZZ_PID": process.pid})


def test_no_answer_of_a_back_end_does_harm(binary, stethos, run, tmp_path):
    fuzzer = binary.with_name("fuzz-backends")
    if not fuzzer.exists():
        pytest.skip("only ./dev sanitize and ./dev fuzz build the fuzzer")
    if not clickhouse.PROGRAM:
        pytest.skip(clickhouse.MISSING)
    Segment(tmp_path / "store").add(row("main;a", 2), row("main;b", 3), losses=(1, 1, 1, 1))
    seeds = [b"otlp+http://me@127.0.0.1/a?tenant=%41\0\x03\x07\x0a\x05\x08\x01\x12\x01a"]
    with clickhouse.servers(tmp_path, 1) as (server,), Relay(server) as relay:
        url = f"clickhouse://{relay.address}/a?timeout=60s"
        commands = {3: ["export", "store", "--to"], 0: ["report", "-i"], 1: ["view", "-i"]}
        for action, words in commands.items():
            relay.answers.clear()
            stethos(*words, url)
            answers = b"".join(varints(len(each)) + each for each in relay.answers)
            seeds.append(url.encode() + bytes([0, action]) + answers)
    (tmp_path / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (tmp_path / "corpus" / str(number)).write_bytes(seed)
    fuzz(run, fuzzer, "backends", {})


def fuzz(run, fuzzer, name, settings):
    FINDINGS.mkdir(exist_ok=True)
    options = (
        [f"-max_total_time={SECONDS}", f"-seed={int(time.time())}"]
        if SECONDS
        else ["-runs=150", "-seed=1"]
    )
    options += [
        "-close_fd_mask=3",
        "-timeout=20",
        f"-artifact_prefix={FINDINGS}/{name}-",
    ]
    result = run(fuzzer, *options, "corpus", env=settings, timeout=int(SECONDS or 0) + 120)
    print(re.search(r"#\d+\sDONE.*", result.stderr)[0])
