"""What stacks cost the program, and how the recorder copes with many CPUs and threads."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence

from bench.areas.stacks import DEEP, SHALLOW, compiled, cpu_seconds
from bench.rows import WORKLOADS, Bench, Skipped, Verdict, need_root
from bench.running import Command, Failure, Word

PAIRS = 10
STUDENT = 2.262  # for a 95% interval from so many
ROUNDS = 150  # of known_split
SORTING = """#include <algorithm>
#include <map>
#include <string>
#include <vector>
void f(std::map<std::string, std::vector<int>> &m) { std::sort(m["a"].begin(), m["b"].end()); }
"""
COMPILER: list[Word] = ["g++", "-O2", "-c", WORKLOADS / "compile_me.cc"]


def cost_of_stacks(bench: Bench, what: str, rate: int, workload: Sequence[Word]) -> Verdict:
    """Copying a stack counts as the sampled thread's own CPU time."""
    timed: list[Word] = ["bash", "-c", 'TIMEFORMAT="workload %U %S"; time "$@"', "bash", *workload]
    record: list[Word] = ["record", "-N", "-F", rate, "-o", "out.data"]
    plain, stacks = bench.stethos(*record, "--", *timed), bench.stethos(*record, "-g", "--", *timed)
    alone = cpu_seconds(bench.runner.run(Command("alone", timed)))
    points, skipping = [], 0
    for pair in range(PAIRS):
        order = [plain, stacks] if pair % 2 else [stacks, plain]
        runs = {each is stacks: bench.runner.run(each) for each in order}
        points.append(100 * (cpu_seconds(runs[True]) - cpu_seconds(runs[False])) / alone)
        skipping += "skipped" in runs[True].stderr
    mean, error = statistics.mean(points), STUDENT * statistics.stdev(points) / PAIRS**0.5
    measured = f"{mean:+.1f} ± {error:.1f}; skipped some in {skipping} of {PAIRS} runs"
    return Verdict(f"{what}: within 3 points, none skipped", measured, mean <= 3 and not skipping)


def stacks_cost(bench: Bench) -> Iterator[Verdict]:
    """the workload's CPU time under record -g, against record alone at the same rate"""
    need_root()
    split = compiled(bench, "known_split")
    yield cost_of_stacks(bench, "40 KB", 1000, [split, ROUNDS, *SHALLOW[1:]])
    yield cost_of_stacks(bench, "500 KB", 1000, [split, ROUNDS, *DEEP[1:]])
    (bench.runner.directory / "few.cc").write_text(SORTING)
    yield cost_of_stacks(bench, "g++", 4000, ["g++", "-O2", "-c", "few.cc"])
    function = 'pub fn f{0}(v: &mut [[u8; {0}]]) -> String {{ v.sort(); format!("{{:?}}", v) }}\n'
    (bench.runner.directory / "few.rs").write_text("".join(map(function.format, range(1, 5))))
    found = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    rustc: list[Word] = [f"{found}/bin/rustc", "-O", "--crate-type=lib", "few.rs"]
    yield cost_of_stacks(bench, "rustc", 4000, rustc)


def replay(bench: Bench, cpus: Sequence[int]) -> dict[str, int]:
    program = bench.stethos_path.with_name("replay-rings")
    words: list[Word] = [
        "taskset",
        "-c",
        ",".join(map(str, cpus)),
        program,
        192,
        10**6,
        "out.data",
    ]
    run = bench.runner.run(Command("replay", [*words, *COMPILER]), keep_output=True)
    found = {name: int(value) for name, value in map(str.split, run.stdout.splitlines())}
    if found["written"] < 0.95 * found["played"]:
        raise Failure(f"the replay lost samples: {found}")
    return found


def record_rings(bench: Bench) -> Iterator[Verdict]:
    """samples of g++ that the recorder takes in a second from 192 rings, on one core and on two"""
    need_root()
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Skipped("this needs two CPUs")
    subprocess.run(["ninja", "-C", bench.stethos_path.parent, "replay-rings"], check=True)
    runs = [(replay(bench, cpus[:1]), replay(bench, cpus[:2])) for _ in range(3)]
    bench.log("; ".join(f"{name} {value}" for name, value in runs[-1][1].items()))
    one, two = (statistics.median(pair[i]["rate"] for pair in runs) for i in range(2))
    yield Verdict("400,000 for each core", f"{one:,.0f}; {two:,.0f}", min(one, two / 2) >= 4e5)
    yield Verdict("two cores 1.8× one", f"{two / one:.2f}×", two >= 1.8 * one)


def attach(bench: Bench, pid: int, how: str) -> tuple[float, int]:
    """The seconds until the file has its name, which follows the start; and the descriptors."""
    output = bench.runner.directory / "crowd.data"
    output.unlink(missing_ok=True)
    words = [str(bench.stethos_path), "record", how, "-p", str(pid), "-o", str(output)]
    start = time.perf_counter()
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as recorder:
        while not output.exists():
            if recorder.poll() is not None:
                raise Failure(f"record {how} exited with {recorder.returncode}")
            time.sleep(0.005)
        found = time.perf_counter() - start, len(os.listdir(f"/proc/{recorder.pid}/fd"))
        recorder.send_signal(signal.SIGINT)
    return found


def record_threads(bench: Bench) -> Iterator[Verdict]:
    """attaching to a process of 5,000 threads"""
    need_root()
    with subprocess.Popen([compiled(bench, "crowd"), "5000"], stdout=subprocess.PIPE) as crowd:
        try:
            assert crowd.stdout and crowd.stdout.readline()
            for how in ("-g", "--wall"):
                seconds, descriptors = sorted(attach(bench, crowd.pid, how) for _ in range(3))[1]
                measured = f"{seconds:.2f} s, {descriptors} descriptors"
                yield Verdict(f"{how}: under a second", measured, seconds < 1)
        finally:
            crowd.kill()


ROWS = [stacks_cost, record_rings, record_threads]
