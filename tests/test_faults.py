"""Hard use: bombs, kills at any moment, full disks, storms of tasks and planted links."""

import gzip
import lzma
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import time
import zlib

import pytest

from support import WORKLOADS
from support.naming import PERF_RECORD, own_copy, warnings
from support.profiles import quality, samples
from support.running import FAILURE, session_of, wait_for

FOREVER = 10**8
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}  # which cannot work under ptrace
STORM = r"""
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static pthread_barrier_t all;
static void *touch(void *unused) {
    volatile char page[8192];
    page[0] = 1;
    pthread_barrier_wait(&all);
    return 0;
}
// usage: storm threads|forks COUNT [SECONDS]
int main(int argc, char **argv) {
    int count = atoi(argv[2]);
    static pthread_t threads[4096];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_barrier_init(&all, 0, argv[1][0] == 't' ? count + 1 : 1);
    for (int i = 0; i < count; i++)
        if (argv[1][0] == 't') pthread_create(&threads[i], &small, touch, 0);
        else if (!fork()) _exit(!!touch(0));
        else if (i > 8) wait(0);
    if (argc > 3) sleep(atoi(argv[3]));
    touch(0);
    for (int i = 0; i < count; i++) argv[1][0] == 't' ? pthread_join(threads[i], 0) : wait(0);
}"""


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-g")


@pytest.fixture(scope="module")
def recording(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("recording")
    with runners("stethos", directory) as stethos:
        stethos("record", "-g", build("known_split.c", "-O2", "-g"), 20)
    return directory / "perf.data"


# ---- Bombs


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def packed(run, unit, size):
    """A pipe's stream whose compressed records hold `unit` over and over."""
    data = run("zstd", "-c", input=unit * ((16 << 20) // len(unit) or 1)).data * (size >> 24)
    event = record(64, struct.pack("<IIQQQ32xQ", 1, 64, 0, 1, 3, 0))
    pieces = [record(81, data[at : at + 60000]) for at in range(0, len(data), 60000)]
    return b"PERFILE2" + struct.pack("<Q", 16) + event + b"".join(pieces)


def brood():
    """A process with 8,000 mappings, which forks as many times."""
    places = (struct.pack("<IIQQQ8s", 1, 1, i << 13, 4096, 0, b"/x") for i in range(8000))
    children = (struct.pack("<IIIIQ", pid, 1, pid, 1, 0) for pid in range(2, 8000))
    records = [record(1, each, misc=2) for each in places] + [record(7, each) for each in children]
    return b"".join(records)


def chunks(data):
    """Our own section, as records."""
    pieces = (data[at : at + 60004] for at in range(0, len(data), 60004))
    return b"".join(
        record(78, b"stethos1" + struct.pack("<QI", 0, len(each)) + each.ljust(60004, b"\0"))
        for each in pieces
    )


def runtimes():
    """One chunk that names a million processes with compiled code."""
    pids = (bytes([128 | i & 127, 128 | i >> 7 & 127, i >> 14]) for i in range(1 << 20))
    return chunks(b"\x10\x80\x80\x80\x04" + b"".join(b"\0\6" + pid + bytes(3) for pid in pids))


NAMES_PIECE = chunks(b"\x09" * 60004)
BOMBS = {
    "records": lambda run: packed(run, record(60, bytes(4088)), 64 << 30),
    "samples": lambda run: packed(run, record(9, bytes(4088)), 64 << 30),
    "names": lambda run: packed(run, NAMES_PIECE, 64 << 30),
    "events": lambda run: packed(run, record(64, struct.pack("<II56x", 1, 64)), 1 << 30),
    "forks": lambda run: packed(run, brood(), 16 << 20),
    "runtimes": lambda run: packed(run, runtimes(), 16 << 20),
    "gzip": lambda run: gzip.compress(bytes(16 << 20)) * 1000,
    "count": lambda run: b"PERFILE2"
    + struct.pack("<8Q32x", 104, 80, 104, 1 << 60, 104, 1 << 60, 0, 0),
}


@pytest.fixture
def thrifty(stethos, binary, tmp_path):
    """Like `stethos`, but it must make do with 200 MB and little CPU time."""

    def measure(*words, **options):
        result = stethos(*words, under=["time", "-o", "usage", "-f", "%M %U"], **options)
        kilobytes, seconds = (tmp_path / "usage").read_text().split()[-2:]
        if binary.parent.name == "build":  # sanitizers have costs of their own
            assert int(kilobytes) < 200_000 and float(seconds) < 3
        return result

    return measure


@pytest.mark.parametrize("kind", BOMBS)
def test_a_bomb_is_refused_early(thrifty, run, tmp_path, kind):
    (tmp_path / "perf.data").write_bytes(BOMBS[kind](run))
    said = thrifty("report", "--stdio", status=None).stderr
    assert re.search("absurdly m|more than 65,536|cannot be read", said)


def test_millions_of_stored_strings_are_refused_early(thrifty, run, tmp_path):
    size = b"\x80\x80\x80\x0f"  # 30 MiB
    start = b"\1\1\1" + b"\4" + size + b"\1/x\0\0\0\0\0" + size
    (tmp_path / "perf.data").write_bytes(packed(run, chunks(start + bytes(31 << 20)), 16 << 20))
    assert "absurdly much" in thrifty("report", "--stdio", status=None).stderr


@pytest.mark.parametrize("command", ["collapse", "flame", "heatmap"])
def test_a_bomb_of_text_is_refused_early(thrifty, tmp_path, command):
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"1 1\n" * (4 << 20)) * 1000)
    assert "absurdly much" in thrifty(command, "text.gz", status=1).stderr


BOMB_SIZE = 300 << 20


@pytest.fixture(scope="module")
def zeros(runners, build, tmp_path_factory):
    """A directory with `app`, perf's recording of it, and many zeros packed in each way."""
    directory = tmp_path_factory.mktemp("zeros")
    with runners("perf", directory) as perf, runners("any", directory) as run:
        perf(*PERF_RECORD, "-F", 500, own_copy(build, directory))
        run("sh", "-c", f"head -c {BOMB_SIZE} /dev/zero | zstd -1 > zstd")
    # Packing it all would take long, so one piece is repeated between a header and an end.
    piece = bytes(BOMB_SIZE // 50)
    packer = zlib.compressobj(wbits=-15)
    deflated = (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)) * 50 + packer.flush()
    adler = struct.pack(">I", (BOMB_SIZE % 65521) << 16 | 1)
    chunks = lzma.compress(piece, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0}])
    (directory / "zlib").write_bytes(zlib.compress(b"")[:2] + deflated + adler)
    (directory / "gzip").write_bytes(gzip.compress(b"")[:10] + deflated)
    (directory / "xz").write_bytes(lzma.compress(b"x", preset=0)[:24] + chunks[:-1] * 50)
    return directory


@pytest.mark.parametrize("packer", ["xz", "zstd", "gzip"])
def test_a_bomb_in_gnu_debugdata_is_refused_early(thrifty, run, zeros, packer):
    run("objcopy", "-S", "--add-section", f".gnu_debugdata={zeros / packer}", zeros / "app", "app")
    (warning,) = warnings(thrifty("report", "-i", zeros / "perf.data", "--symfs", ".").stderr)
    assert "./app is damaged" in warning


@pytest.mark.parametrize(
    "name, packer", [(".debug_info", "zlib"), (".debug_str", "zstd"), (".strtab", "zlib")]
)
def test_a_bomb_in_a_section_is_refused_early(thrifty, run, zeros, tmp_path, name, packer):
    listed = run("readelf", "-SW", zeros / "app").stdout
    index = int(re.search(rf"(\d+)\] {name} ", listed)[1])
    contents = bytearray((zeros / "app").read_bytes())
    contents += bytes(-len(contents) % 8)
    bomb = struct.pack("<I4xQQ", 1 if packer == "zlib" else 2, BOMB_SIZE, 1)
    bomb += (zeros / packer).read_bytes()
    header = struct.unpack_from("<Q", contents, 40)[0] + 64 * index
    compressed = 0x800
    struct.pack_into("<4Q", contents, header + 8, compressed, 0, len(contents), len(bomb))
    (tmp_path / "app").write_bytes(contents + bomb)
    result = thrifty("report", "-i", zeros / "perf.data", "--symfs", ".")
    (warning,) = warnings(result.stderr)
    assert "./app is damaged" in warning and ("main" in result.stdout or name == ".strtab")


# ---- Dying


@pytest.mark.parametrize("words", ["record -g", "record --wall", "stat", "flame --"])
def test_sigkill_at_any_moment_leaves_no_child_and_loses_no_recording(stethos, split, words):
    stethos("record", split, 5)
    chance = random.Random(words)
    for _ in range(6):
        victim = stethos.start(*words.split(), split, 20)
        time.sleep(chance.random() ** 2 * 0.15)
        victim.kill()
        victim.finish(None)
        wait_for(lambda: not session_of(victim))
        if stethos("report", "--stats", status=None).returncode != 0:
            stethos("report", "--stats", "-i", "perf.data.old")


@pytest.mark.parametrize("command", ["record", "stat"])
def test_the_target_may_die_during_the_attach(stethos, run, build, command):
    for delay in (0, 0.002, 0.01, 0.03):
        target = run.start(build(STORM), "threads", 200, 60)
        attached = stethos.start(command, "-p", target.pid)
        time.sleep(delay)
        target.end()
        result = attached.finish(None)
        assert result.returncode == 0 or re.search(f"{target.pid}|target ended", result.stderr)


@pytest.mark.parametrize("command", ["report", "script", "collapse", "flame"])
@pytest.mark.sampled
def test_a_closed_pipe_ends_a_reader_quietly(stethos, split, command):
    stethos("record", "-g", split, 20)
    reading, writing = os.pipe()
    os.close(reading)
    assert stethos(command, stdout=writing).stderr == ""
    os.close(writing)


def test_a_closed_pipe_ends_the_recorder_and_its_command(stethos, split):
    recorder = stethos.start("record", "-o", "-", split, FOREVER, stdout=subprocess.PIPE)
    assert recorder.stdout.read(8) == b"PERFILE2"
    recorder.stdout.close()
    recorder.stdout = None
    assert "standard output" in recorder.finish(FAILURE).stderr
    wait_for(lambda: not session_of(recorder))


# ---- Full disks


@pytest.fixture
def on_small_disk(run, binary, tmp_path):
    """Runs a script in a file system of 256 KB, which is also the home. $0 is stethos."""
    private = ["unshare", "--map-root-user", "--mount"] if os.geteuid() else ["unshare", "--mount"]
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=256k none disk"
    if run(*private, *mount.split(), status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    start = f"{mount}; cd disk; export XDG_CACHE_HOME=$PWD; "
    return lambda script: run(*private, "sh", "-c", start + script, binary)


def test_a_disk_that_fills_ends_the_recording_and_keeps_it(on_small_disk, stethos, split):
    script = f"echo previous > perf.data; $0 record -g --no-compress {split} {FOREVER} >&2"
    result = on_small_disk(f"{script}; echo $?; cat perf.data.old; cp perf.data ..")
    assert result.stdout == "1\nprevious\n" and "No space left" in result.stderr
    found = quality(stethos)
    assert found["cut_short"] and found["samples"] > 1000


def test_a_full_disk_costs_no_earlier_file(on_small_disk, recording):
    readers = ["flame", "collapse", "view", "export --format pprof", "archive", "inject"]
    commands = [f"{each} -i {recording} -o out" for each in readers]
    commands += ["record -o out true", "stat record -o out true", "stat -o out true"]
    script = "".join(f"$0 {each}; echo $?; " for each in commands)
    result = on_small_disk(f"echo kept > out; cat /dev/zero > rest 2>&-; {script} cat out; ls -A")
    assert result.stdout.split() == ["1"] * len(commands) + ["kept", "out", "rest"]
    assert result.stderr.count("No space left") == len(commands)


def test_the_cache_leaves_a_small_disk_alone(on_small_disk, build):
    program = build("known_split.c", "-O2", "-static")
    result = on_small_disk(f"$0 record --all-user {program} 20 >&2 && find . -type f")
    assert result.stdout == "./perf.data\n"


# ---- Storms


@pytest.mark.parametrize("kind", ["threads", "forks"])
def test_every_task_of_a_storm_is_seen(stethos, build, kind):
    # The storm yields to the recorder, so that other work on the machine causes no loss.
    storm = ["chrt", "--idle", 0, build(STORM), kind, 2000]
    stethos("record", "-g", "-e", "page-faults", "-c", 1, *storm)
    said = quality(stethos)
    tasks = set(stethos("script", "-G", "-F", "tid").stdout.split())
    assert len(tasks) == 2001 and not said["lost"]
    assert said["truncated_percent"] < 1


def test_attaching_to_two_thousand_threads(stethos, run, build):
    target = run.start(build(STORM), "threads", 2000, 60)
    wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 2001)
    recorder = stethos.start("record", "--wall", "-p", target.pid, "sleep", 0.1)
    recorder.finish()
    assert len({each["tid"] for each in samples(stethos, "-G")}) == 2001
    target.send_signal(signal.SIGKILL)


# ---- Other people's directories


@pytest.mark.parametrize(
    "words, name",
    [
        ("record true", "perf.data"),
        ("record true", "perf.data.old"),
        ("record --switch-output true", "perf.data"),
        ("flame -o flame.svg", "flame.svg"),
        ("flame --cp -o out", "palette.map"),
        ("collapse -o out", "out"),
        ("heatmap -o out", "out"),
        ("view -o out", "out"),
        ("archive", "perf.data.tar.zst"),
        ("inject -b -o out", "out"),
        ("export --format pprof -o out", "out"),
        ("export --format perf -o out", "out"),
        ("list -o out sw", "out"),
        ("stat -o out true", "out"),
        ("stat --append -o out true", "out"),
        ("stat record -o out true", "out"),
        ("ocount -f out true", "out"),
        ("operf true", "oprofile_data/samples/current/perf.data"),
    ],
)
def test_no_output_follows_a_planted_link(stethos, recording, tmp_path, words, name):
    link, precious = tmp_path / name, tmp_path / "precious"
    if name != "perf.data":
        shutil.copy(recording, tmp_path)
    precious.touch()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(precious)
    result = stethos(*words.split(), status=None, stdout=subprocess.DEVNULL)
    assert precious.read_text() == ""
    assert not link.is_symlink() or "link" in result.stderr


@pytest.mark.parametrize("step", ["samples", "samples/current", "samples/previous"])
def test_operf_follows_no_link_inside_its_directory(stethos, tmp_path, step):
    link, precious = tmp_path / "oprofile_data" / step, tmp_path / "precious"
    precious.mkdir()
    link.parent.mkdir(parents=True)
    link.symlink_to(precious)
    assert "link" in stethos("operf", "true", status=1).stderr
    assert not list(precious.iterdir())


@pytest.mark.parametrize(
    "words, name",
    [
        ("record -o out true", "out"),
        ("record --switch-output -o out true", "out.2*"),
        ("stat record -o out true", "out"),
        ("inject -o out", "out"),
        ("archive -o out", "out"),
        ("export --format perf -o out", "out"),
        ("operf true", "oprofile_data/samples/current/*"),
    ],
)
def test_recordings_are_private_from_the_start(stethos, recording, tmp_path, words, name):
    shutil.copy(recording, tmp_path)
    (tmp_path / "out").write_text("public")
    (tmp_path / "out").chmod(0o666)
    traced = ["strace", "-qo", "calls", "-e", "openat"]
    stethos(*words.split(), umask=0, under=traced, env=NO_LEAK_CHECK)
    (made,) = tmp_path.glob(name)
    assert made.stat().st_mode & 0o777 == 0o600
    calls = (tmp_path / "calls").read_text()
    assert set(re.findall(r"O_(?:CREAT|TMPFILE).*, (\d+)\)", calls)) == {"0600"}


READERS = ["report", "script", "collapse", "flame", "annotate", "archive", "buildid-list"]
READERS += ["view -o out", "export --format pprof -o out", "inject -bj -o out"]


def test_reading_runs_nothing(run, binary, recording, tmp_path):
    shutil.copy(recording, tmp_path)
    script = "; ".join(f"{binary} {words} >/dev/null" for words in READERS)
    calls = run("strace", "-fqe", "execve", "sh", "-ec", script, env=NO_LEAK_CHECK).stderr
    assert re.findall(r'execve\("(.*?)"', calls)[1:] == [str(binary)] * len(READERS)


@pytest.mark.parametrize("trap", ["FIFO", "device"])
def test_no_reader_hangs_on_a_path_that_a_recording_names(stethos, run, tmp_path, trap):
    shutil.copy(WORKLOADS / "inlines.c", tmp_path)
    run("gcc", "-O2", "-g", "inlines.c", "-o", "app")
    stethos("record", "-g", "./app", 50)
    for path in (tmp_path / "app", tmp_path / "inlines.c"):
        path.unlink()
        os.mkfifo(path) if trap == "FIFO" else path.symlink_to("/dev/zero")
    for words in READERS:
        stethos(*words.split(), timeout=20)
