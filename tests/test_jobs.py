"""A large file is read in pieces on several threads, and gives exactly what one thread gives."""

import collections
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest

from support.framed import FramedFile
from support.made import USER, MadeFile, padded
from support.marks import needs_root
from support.running import FAILURE
from support.runtimes import remove_files_of, tiny_jit

CALLCHAIN, RAW, KERNEL, EXEC = 1 << 5, 1 << 10, 1, 1 << 13
USER_PART, ROUND, THREAD_MAP = -512, 68, 73
CODE, SAMPLES = 0x400000, 21_000
TINY_PIECES = {"STETHOS_PIECE_SAMPLES": "7"}
RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.data"))

VIEWS = [
    "report --stdio",
    "report --stdio -g none -s tid,cpu,dso --dsos lib3.so,lib4.so",
    "script",
    "script --json --pid 3",
    "collapse --tid",
    "view -o -",
]


class Shifting(MadeFile):
    """Processes fork, exec and map other code over their own, while two CPUs sample them."""

    def __init__(self, samples, ballast):
        super().__init__(CALLCHAIN | RAW)
        self.ballast = struct.pack("<I", ballast + 4) + bytes(ballast + 4)
        self.truth = []  # each sample's time, command and binary
        self.chance, self.processes = random.Random(1), {1: ("first", "first")}
        self.run(Path("/nowhere/first"), CODE, 1 << 20)
        for _ in range(samples // 100):
            self.add_round()

    def add_round(self):
        """One CPU's records come after all of the other's, although their times interleave."""
        whole, rings = self.data, [bytearray(), bytearray()]
        for _ in range(100):
            cpu = self.chance.randrange(2)
            self.data, pid = rings[cpu], self.chance.choice(list(self.processes)[-5:])
            if self.chance.random() < 0.01:
                self.change(pid)
            self.sample_stack(pid, 1 - cpu, rings[1 - cpu])
        self.data = whole
        self.data += rings[0] + rings[1]
        self.add(ROUND, b"")

    def change(self, pid):
        comm, binary = self.processes[pid]
        what, name = self.chance.randrange(3), f"lib{self.chance.randrange(9)}.so"
        if what == 0:
            child = len(self.processes) + 1
            self.aside(7, struct.pack("<4IQ", child, pid, child, pid, self.time + 1000), child)
            self.processes[child] = (comm, binary)
            return
        if what == 1:
            comm = f"program{self.chance.randrange(9)}"
            self.aside(3, struct.pack("<II", pid, pid) + padded(comm), pid, USER | EXEC)
        self.map(Path("/nowhere", name), CODE, 1 << 20, pid=pid)
        self.processes[pid] = (comm, name)

    def sample_stack(self, pid, cpu, ring):
        self.time += 1000
        chain = [CODE + 16 * self.chance.randrange(6) for _ in range(self.chance.randint(1, 4))]
        fields = (chain[0], pid, pid, self.time, cpu, 1000, len(chain) + 1, USER_PART, *chain)
        self.data = ring
        self.add(9, struct.pack(f"<QIIQQQQq{len(chain)}Q", *fields) + self.ballast)
        self.truth.append((self.time, *self.processes[pid]))


def counts(stethos, *words, **how):
    columns = ["-s", "comm,dso", "-F", "sample,comm,dso", "-t", ",", "--no-children", "-g", "none"]
    result = stethos("report", "--stdio", "-q", *columns, *words, **how)
    rows = (line.split(",") for line in result.stdout.splitlines() if line)
    return {(comm.strip(), dso.strip()): int(count) for count, comm, dso in rows}


def true_counts(made, start=0, end=1 << 63):
    return collections.Counter(each[1:] for each in made.truth if start <= each[0] <= end)


def same_for_any_jobs(stethos, *words, **how):
    alone = stethos(*words, "--jobs", 1, **how)
    together = stethos(*words, "--jobs", 3, **how)
    assert together.stdout == alone.stdout and len(alone.stdout) > 100
    assert sorted(together.stderr.splitlines()) == sorted(alone.stderr.splitlines())
    return alone


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    made, path = Shifting(3000, ballast=0), tmp_path_factory.mktemp("small") / "perf.data"
    made.write(path)
    return made, path


@pytest.fixture(scope="module")
def large(runners, tmp_path_factory):
    """As perf would write it, and as stethos does, in six zstd frames."""
    made, directory = Shifting(SAMPLES, ballast=2048), tmp_path_factory.mktemp("large")
    made.write(directory / "plain.data")
    with runners("stethos", directory) as stethos:
        stethos("export", "--format", "perf", "-i", "plain.data", "-o", "ours.data")
    return made, directory / "plain.data", directory / "ours.data"


def test_tasks_and_mappings_are_right_across_seams(stethos, small):
    made, path = small
    assert counts(stethos, "-i", path, "--jobs", 4, env=TINY_PIECES) == true_counts(made)
    assert len(true_counts(made)) > 10


@pytest.mark.parametrize("words", VIEWS)
def test_small_pieces_change_no_output(stethos, small, words):
    same_for_any_jobs(stethos, *words.split(), "-i", small[1], env=TINY_PIECES)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_released_recordings_give_the_same_in_pieces(stethos, path):
    same_for_any_jobs(stethos, "report", "--stdio", "-f", "-i", path, env=TINY_PIECES)


def test_stacks_that_are_walked_in_pieces(stethos, perf, build):
    program = build("known_split.c", "-O2", "-g")
    perf("record", "-e", "faults:u", "-c", 1, "--call-graph", "dwarf", "--", program, 1)
    for words in (["report", "--stdio"], ["script", "-F", "+srcline"]):
        assert "main" in same_for_any_jobs(stethos, *words, env=TINY_PIECES).stdout


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["load", "map"])
def test_compiled_code_keeps_its_times_in_pieces(stethos, build, how):
    script = f"{how} 0 early run 0 60 {how} 0 late run 0 60"
    stethos("record", "-g", "--", *tiny_jit(build, script))
    remove_files_of(stethos)
    text = same_for_any_jobs(stethos, "report", "--stdio", env=TINY_PIECES).stdout
    assert "early" in text and "late" in text


@pytest.mark.sampled
@needs_root
def test_pythons_frames_and_waits_in_pieces(stethos):
    program = (
        "import time\ndef nap(): time.sleep(0.01); sum(range(10**6))\nfor _ in range(9): nap()"
    )
    stethos("record", "-g", "--wall", "--", "/usr/bin/python3", "-c", program)
    assert "nap" in same_for_any_jobs(stethos, "report", "--stdio", env=TINY_PIECES).stdout
    for words in ("view -o -", "collapse --wakers"):
        same_for_any_jobs(stethos, *words.split(), env=TINY_PIECES)


@pytest.mark.parametrize("kind", [1, 2], ids=["perf's", "ours"])
def test_a_large_file_is_split_unasked(stethos, large, kind):
    assert counts(stethos, "-i", large[kind], "--jobs", 4) == true_counts(large[0])
    for words in ("report --stdio", "view -o -"):
        same_for_any_jobs(stethos, *words.split(), "-i", large[kind])


def damaged(path, copy, share):
    data = bytearray(path.read_bytes())
    start, size = struct.unpack_from("<QQ", data, 40)
    data[start + int(size * share)] ^= 0xFF
    copy.write_bytes(data)
    return copy


@pytest.mark.parametrize("jobs", [1, 3])
def test_time_does_not_unpack_other_frames_but_knows_their_mappings(stethos, large, tmp_path, jobs):
    made, _, ours = large
    start, end = (made.truth[SAMPLES * percent // 100][0] for percent in (50, 99))
    span = ["--time", f"{start / 1e9:.6f},{end / 1e9:.6f}", "--jobs", jobs]
    path = damaged(ours, tmp_path / "perf.data", 0.3)
    assert counts(stethos, "-i", path, *span) == true_counts(made, start, end)


def test_samples_that_were_passed_over_are_still_counted(stethos, large):
    said = stethos("report", "--stdio", "-i", large[2], "--time", "1,1.000001", status=1).stderr
    assert f"none of the {SAMPLES} samples" in said


def test_a_switch_before_the_chosen_times_is_not_passed_over(stethos, tmp_path):
    made = FramedFile()
    made.run(Path("/nowhere/first"), CODE, 1 << 20)
    for _ in range(4):
        made.end_frame()
        made.sample(CODE)
    made.end_frame()
    made.write(tmp_path / "perf.data")
    words = ["script", "-F", "time", "--time", "1.000005,2", "--switch-on", "cycles"]
    assert stethos(*words).stdout.split() == ["1.000005:", "1.000006:"]


def test_nothing_after_damage_counts_on_any_thread(stethos, large, tmp_path):
    path = damaged(large[2], tmp_path / "perf.data", 0.5)
    assert "is damaged" in same_for_any_jobs(stethos, "report", "--stdio", "-i", path).stderr
    assert SAMPLES * 0.4 < sum(counts(stethos, "-i", path, "--jobs", 3).values()) < SAMPLES * 0.6


def test_records_are_ordered_ahead_for_what_cannot_be_split(stethos, tmp_path):
    made = Shifting(5000, ballast=2048)
    made.add(THREAD_MAP, bytes(8))  # which only the reader knows what to do with
    for _ in range(60):
        made.add_round()
    made.write(tmp_path / "perf.data")
    words = ["script", "-G", "-F", "comm,time,ip,dso", "--show-round-events", "--ns"]
    text = same_for_any_jobs(stethos, *words).stdout
    seen = re.findall(r"(\S+) +(\d+)\.(\d+): +\w+ \(/nowhere/(.*)\)", text)
    assert [(int(s + ns), comm, binary) for comm, s, ns, binary in seen] == made.truth
    same_for_any_jobs(stethos, "report", "--stats")


@pytest.mark.parametrize("words", [[], ["--reltime"]], ids=["shards", "one stream"])
def test_all_threads_end_when_the_reader_goes(stethos, large, words):
    head = ["sh", "-c", '"$@" | head -n 1', "sh"]
    assert (
        stethos("script", "-i", large[1], "--jobs", 3, *words, under=head).stdout.count("\n") == 1
    )


@pytest.mark.parametrize("jobs", ["0", "257", "many"])
def test_a_bad_number_of_jobs_is_refused(stethos, jobs):
    assert "from 1 to 256" in stethos("report", "--jobs", jobs, status=FAILURE).stderr


@needs_root
def test_the_kernel_gives_the_names_that_its_list_has(stethos, tmp_path):
    subprocess.run(["cp", "/proc/kallsyms", tmp_path], check=True)
    lines = [line.split() for line in (tmp_path / "kallsyms").read_text().splitlines()]
    where = {name: int(address, 16) for address, _, name, *_ in lines}
    if not where["_stext"]:
        pytest.skip("the kernel's addresses are hidden")
    names_at = collections.Counter(int(line[0], 16) for line in lines)
    alone = [at for at, n in names_at.items() if n == 1 and where["_stext"] < at < where["_etext"]]
    aliased = [where[n] for n in ("memcpy", "memset", "__x64_sys_getppid") if n in where]
    made, moved = MadeFile(), 2 << 20  # as if recorded during another boot
    mapping = struct.pack(
        "<iiQQQ", -1, 0, where["_stext"] + moved, 1 << 30, where["_stext"] + moved
    )
    made.aside(1, mapping + padded("[kernel.kallsyms]_stext"), misc=KERNEL)
    for address in alone[::200] + aliased:
        made.add(9, struct.pack("<QIIQQQ", address + moved, 1, 1, made.time + 1, 0, 1), KERNEL)
    made.write(tmp_path / "perf.data")
    asked = stethos("script", "-F", "ip,sym,symoff").stdout
    assert asked == stethos("script", "-F", "ip,sym,symoff", "--kallsyms", "kallsyms").stdout
    assert asked.count("+0x0\n") == len(alone[::200] + aliased)
