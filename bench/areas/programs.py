"""Stacks in programs as they are shipped: how many are whole, and whether they are right."""

import collections
import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.areas.stacks import collapse, is_whole, share
from bench.rows import WORKLOADS, Bench, Verdict, need_root
from bench.running import Failure, Word
from tests.support.tables import judge, parse_stacks, strip_all

SECONDS = 5
GO_ROOT = re.compile(r"runtime\.(goexit|mstart|rt0_go|mcall|morestack|clone)(\.abi0)?")
CIPHERS = "aes-128-gcm aes-256-cbc aes-128-ctr aes-256-xts chacha20-poly1305 camellia-128-cbc"
DIGESTS = "md5 sha1 sha256 sha512 sha3-256 blake2b512"


@dataclass(frozen=True)
class Program:
    """It runs for longer than it is watched. A server also has a client, which is not recorded."""

    command: Sequence[Word]
    client: Sequence[Word] = ()
    port: int = 0
    least: float = 99.5


@contextlib.contextmanager
def running(words: Sequence[Word], directory: Path) -> Iterator[int]:
    process = subprocess.Popen(
        [str(word) for word in words],
        cwd=directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process.pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(port: int) -> None:
    for _ in range(300):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise Failure(f"no server came up on port {port}")


def prepare(directory: Path, *words: Word) -> None:
    subprocess.run([str(word) for word in words], cwd=directory, check=True, capture_output=True)


def repeated(*words: Word) -> list[Word]:
    return ["sh", "-c", 'while "$@"; do :; done', "sh", *words]


# ---- The programs


def postgresql(directory: Path) -> Program:
    tools, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    shutil.chown(directory, "nobody")
    prepare(directory, *user, tools / "initdb", "--no-sync", "-U", "bench", "data")
    server: list[Word] = [*user, tools / "postgres", "-D", "data", "-F", "-k", directory]
    server += ["-h", "127.0.0.1", "-p", port]
    client = f"{tools}/pgbench -h 127.0.0.1 -p {port} -U bench postgres"
    script = f"until {client} -i; do sleep 0.1; done; {client} -c 2 -T 600"
    return Program(server, ["sh", "-c", script], port)


def redis(directory: Path) -> Program:
    port = free_port()
    client = ["redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "-l", "-n", "20000", "-P", "8"]
    return Program(
        ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], client, port
    )


def nginx(directory: Path) -> Program:
    port = free_port()
    directory.chmod(0o755)
    shutil.copy(WORKLOADS / "spin.c", directory / "index.html")
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (directory / "nginx.conf").write_text(
        f"""daemon off; pid pid; worker_processes 2; events {{}}
        http {{
            access_log off; gzip on; {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; root .; }}
        }}"""
    )
    client = ["wrk", "-t1", "-d600", "-H", "Accept-Encoding: gzip", f"http://127.0.0.1:{port}/"]
    return Program(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"], client, port)


def openssl(algorithms: Sequence[str]) -> Program:
    speeds = [f"openssl speed -seconds 600 -bytes 8192 {each} &" for each in algorithms]
    return Program(["sh", "-c", " ".join([*speeds, "wait"])])


def openssl_ciphers(directory: Path) -> Program:
    return openssl([f"-evp {name}" for name in CIPHERS.split()])


def openssl_digests(directory: Path) -> Program:
    return openssl([f"-evp {name}" for name in DIGESTS.split()])


def openssl_keys(directory: Path) -> Program:
    return openssl(["rsa2048", "ecdsap256", "ecdhx25519"])


def x264(directory: Path) -> Program:
    noise, size = random.Random(1).randbytes(10**6), 640 * 360 * 3 // 2
    frames = (noise[3 * number :][:size] for number in range(120))
    (directory / "moving.yuv").write_bytes(b"".join(frames))
    options = ["--input-res", "640x360", "--preset", "slower", "-o", "/dev/null"]
    return Program(repeated("x264", *options, "moving.yuv"))


def clang(directory: Path) -> Program:
    return Program(repeated("clang++", "-O2", "-c", WORKLOADS / "compile_me.cc"))


def rustc(directory: Path) -> Program:
    function = (
        'pub fn f{0}(v: &mut Vec<[u8; {0}]>) -> String {{ v.sort(); format!("{{:?}}", v) }}\n'
    )
    (directory / "many.rs").write_text("".join(function.format(n) for n in range(1, 150)))
    return Program(repeated("/usr/bin/rustc", "-O", "--crate-type=lib", "many.rs"))


def gofmt(directory: Path) -> Program:
    root = Path(subprocess.check_output(["/usr/bin/go", "env", "GOROOT"], text=True).strip())
    return Program(["sh", "-c", f"while :; do {root}/bin/gofmt -l {root}/src/; done"])


def cgo(directory: Path) -> Program:
    build: list[Word] = ["/usr/bin/go", "build", "-o", "cgo", WORKLOADS / "cgo/main.go"]
    prepare(directory, "env", f"GOCACHE={directory}/cache", "CGO_ENABLED=1", *build)
    return Program(["./cgo", 600_000])


def musl(directory: Path) -> Program:
    prepare(directory, "musl-gcc", "-O2", "-static", WORKLOADS / "libc_calls.c", "-o", "calls")
    return Program(["./calls", 600_000], least=95)


PROGRAMS: list[Callable[[Path], Program]] = [
    *(postgresql, redis, nginx, openssl_ciphers, openssl_digests, openssl_keys),
    *(x264, clang, rustc, gofmt, cgo, musl),
]

# ---- Judging them


def whole_share(bench: Bench, pid: int) -> tuple[float, float]:
    """The percentage of stacks that start at an entry point, and their seconds of CPU time."""
    record = ["record", "-g", "-e", "cpu-clock", "-o", "out.data", "--tree", str(pid)]
    bench.runner.run(bench.stethos(*record, "--", "sleep", SECONDS))
    # In exec and exit a thread has no user stack to walk.
    stacks = [
        (stack, weight)
        for stack, weight in collapse(bench)
        if not re.match(r"entry_SYSCALL|el0t_64_sync|\[not sampled", stack[0])
    ]
    found = share(stacks, lambda stack: is_whole(stack) or bool(GO_ROOT.fullmatch(stack[0])))
    return found, sum(weight for _, weight in stacks) / 1e9


def busiest(pid: int) -> int:
    """Of a process and its descendants."""

    def family(parent: int) -> list[int]:
        lists = Path(f"/proc/{parent}/task").glob("*/children")
        children = [int(word) for path in lists for word in path.read_text().split()]
        return [parent, *(each for child in children for each in family(child))]

    def ticks(each: int) -> int:
        return int(Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()[11])

    return max(family(pid), key=ticks)


def check_with_gdb(bench: Bench, pid: int) -> collections.Counter[str]:
    """gdb stops the process, and each thread's stack is recorded as it stops."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    code = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"^(\w+)-(\w+) ..x", maps, re.M)]
    stops = ["-e", "sched:sched_switch", "--filter", "prev_state & 12", "-p", str(pid)]
    gdb: list[Word] = [
        "gdb",
        "-nx",
        "-batch",
        "-p",
        pid,
        "-x",
        Path(__file__).parents[1] / "backtraces.gdb",
    ]
    record = bench.stethos("record", "-g", "-o", "stops.data", *stops, "--", *gdb)
    said = bench.runner.run(record, keep_output=True).stdout
    script = bench.stethos("script", "-i", "stops.data", "-F", "tid,ip", "--no-inline")
    ours = collections.defaultdict(list)
    for sample in bench.runner.run(script, keep_output=True).stdout.strip().split("\n\n"):
        tid, *words = sample.split()
        user = [address for word in words if 0 < (address := int(word, 16)) < 2**63]
        ours[int(tid), *user[:1]].append(user)

    def is_code(address: int) -> bool:
        return any(start <= address < end for start, end in code)

    def agree(mine: list[int], theirs: list[int]) -> bool:
        """We show a caller one byte before its return address."""
        return all(b - a in (0, 1) for a, b in zip(mine, theirs))

    verdicts: collections.Counter[str] = collections.Counter()
    for line in re.findall(r"^backtrace (.*)", said, re.M):
        thread, *theirs = map(int, line.split())
        count = len(theirs)
        theirs = list(itertools.takewhile(is_code, theirs)) or theirs
        matches = [mine for mine in ours[thread, theirs[0]] if agree(mine, theirs)]
        if any(len(mine) == len(theirs) for mine in matches):
            verdicts["same"] += 1
        elif any(len(mine) > len(theirs) for mine in matches):
            verdicts["longer"] += 1
        elif len(theirs) < count:
            verdicts["where gdb went astray"] += 1
        else:
            verdicts["different"] += 1
            bench.log(f"gdb has {theirs}, and stethos {ours[thread, theirs[0]][:1]}")
    return verdicts


def measure(bench: Bench, make: Callable[[Path], Program]) -> Iterator[Verdict]:
    name = make.__name__.replace("_", " ")
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        program = make(directory)
        pid = stack.enter_context(running(program.command, directory))
        if program.client:
            wait_for(program.port)
            stack.enter_context(running(program.client, directory))
        time.sleep(1)
        found, seconds = whole_share(bench, pid)
        measured = f"{found:.2f}% of {seconds:.1f} s"
        yield Verdict(f"{name}: {program.least:g}% whole", measured, found >= program.least)
        verdicts = check_with_gdb(bench, busiest(pid))
        measured = ", ".join(f"{count} {kind}" for kind, count in verdicts.most_common())
        met = not verdicts["different"] if verdicts else None
        yield Verdict(f"{name}: none differs from gdb's", measured, met)


def stacks_programs(bench: Bench) -> Iterator[Verdict]:
    """the stacks of servers, ciphers, an encoder, compilers, Go and musl, also against gdb's"""
    need_root()
    for make in PROGRAMS:
        yield from measure(bench, make)


def stacks_inferred(bench: Bench) -> Iterator[Verdict]:
    """one recording walked with and without its binaries' unwind tables and symbols"""
    source = WORKLOADS / "compile_me.cc"
    commands: dict[str, Sequence[Word]] = {
        "Python": bench.interpreter(30),
        "g++": ["g++", "-O2", "-c", source],
        "clang": ["clang++", "-O2", "-c", source],
        "OpenSSL": [
            "openssl",
            "speed",
            "-seconds",
            1,
            "-bytes",
            4096,
            "rsa2048",
            "sha256",
            "ecdsap256",
        ],
    }
    for name, command in commands.items():
        how = ["-N", "-e", "cpu-clock:u", "-F", "1000", "--call-graph", "dwarf,32768"]
        data = bench.perf_recording(f"inferred-{name}.data", *how, "--", *command)
        script: list[Word] = ["script", "-i", data, "-F", "ip,dso", "--no-inline"]
        true = parse_stacks(bench.runner.run(bench.stethos(*script), keep_output=True).stdout)
        with tempfile.TemporaryDirectory(dir=bench.runner.directory) as root:
            strip_all(true, Path(root))
            bare = bench.runner.run(bench.stethos(*script, "--symfs", root), keep_output=True)
        wrong, short = judge(true, parse_stacks(bare.stdout))
        measured = f"{wrong:.2f}% of {len(true):,}; {short:.2f}% cut"
        yield Verdict(f"{name}: under 1% wrong", measured, wrong < 1)


ROWS = [stacks_programs, stacks_inferred]
