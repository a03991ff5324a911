"""Names outlast their binaries: in the recording, the cache, an archive, or on a server."""

import contextlib
import http.server
import os
import pty
import shutil
import socket
import threading
import time
import urllib.request

import pytest

from support import NOBODY, WORKLOADS
from support.marks import needs_root
from support.naming import (
    CALLS,
    OTHER_BUILD,
    PERF_RECORD,
    assert_whole_detail,
    build_id,
    chains,
    compile_here,
    own_copy,
    stacks_in,
    strip_to,
    warnings,
)
from support.profiles import names, samples
from support.running import wait_for


@pytest.fixture
def reference(build):
    return build("inlines.c", "-O2", "-g")


@pytest.fixture
def app(build, tmp_path):
    return own_copy(build, tmp_path)


def cache_of(runner):
    return runner.home / ".cache/stethos/binaries"


def symbols(stethos, *options, **how):
    stacks, _ = stacks_in(stethos, "app", *options, **how)
    return {name for chain in chains(stacks) for name in chain}


# ---- The recording alone


@pytest.mark.parametrize("fate", ["deleted", "rebuilt", "a FIFO"])
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "none"])
def test_nothing_changes_when_the_binary_does(stethos, run, build, tmp_path, fate, flags):
    app = own_copy(build, tmp_path, *flags)
    stethos("record", "-N", "-g", app)
    before = stethos("script", "-F", "+srcline").stdout
    app.unlink()
    if fate == "rebuilt":
        shutil.copy(build(OTHER_BUILD, "-g", *flags), app)
    elif fate == "a FIFO":
        os.mkfifo(app)
    assert stethos("script", "-F", "+srcline").stdout == before
    assert_whole_detail(stethos, run, build("inlines.c", "-O2", "-g", *flags))


def test_a_pipe_carries_lines_too(stethos, app):
    recording = stethos("record", "-N", "-g", "-o", "-", app, 900).data
    app.unlink()
    assert ";".join(reversed(CALLS)) in stethos("collapse", input=recording).stdout.replace(
        "_[i]", ""
    )


def test_a_pipes_lines_serve_while_it_is_streamed(stethos, run, app, reference):
    recording = stethos("record", "-N", "-g", "-o", "-", app, 900).data
    app.unlink()
    assert_whole_detail(stethos, run, reference, "-i", "-", input=recording)


def test_separate_and_split_debug_data_travel(stethos, run, tmp_path, reference):
    app = compile_here(run, "-gsplit-dwarf")
    strip_to(run, app, tmp_path / "app.debug", link=True)
    stethos("record", "-N", "-g", app)
    for path in tmp_path.glob("app*"):
        path.unlink()
    assert_whole_detail(stethos, run, reference)


def test_a_library_keeps_its_function_names_without_its_files(stethos, app):
    stethos("record", "-N", "-g", app)
    here, there = (
        [names(each) for each in samples(stethos, "--no-inline", *options)]
        for options in ([], ["--symfs", "/dev"])
    )
    assert here == there and "__libc_start_call_main" in here[len(here) // 2]


def test_a_binary_that_is_written_over_during_the_recording(stethos, build, app):
    script = f"./app 100; sleep 0.2; cp {build(OTHER_BUILD)} app; ./app"
    stethos("record", "-N", "-g", "sh", "-c", script)
    stacks, _ = stacks_in(stethos, "app")
    assert {CALLS, ("main",)} <= chains(stacks)
    assert {each["line"] for stack in stacks for each in stack if each["symbol"] == "stir"} <= {
        13,
        14,
    }


@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
def test_a_binary_deleted_before_attaching(request, run, build, reference, user):
    stethos = request.getfixturevalue(user)
    app = own_copy(build, stethos.directory)
    process = run.start(app, 30000, **stethos.options)
    app.unlink()
    shutil.copy(build(OTHER_BUILD), app)
    stethos("record", "-N", "-g", "-p", process.pid, "sleep", 0.3)
    process.end()
    assert_whole_detail(stethos, run, reference, dso="app (deleted)")


@pytest.mark.parametrize("debug", ["inside", "beside"])
def test_a_container_that_has_exited(stethos, run, build, app, reference, tmp_path, debug):
    private = ["unshare", "--map-root-user", "--mount", "--pid", "--fork"]
    if run(*private, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    if debug == "beside":
        strip_to(run, app, tmp_path / "app.debug", link=True)
    # At that path the host has another program.
    (tmp_path / "box").mkdir()
    shutil.copy(build(OTHER_BUILD, "-g"), tmp_path / "box/app")
    script = "mount -t tmpfs none box && mv app* box && exec box/app 100"
    stethos("record", "-N", "-g", *private, "sh", "-c", script)
    assert_whole_detail(stethos, run, reference)


# ---- The cache


def test_the_cache_keeps_what_was_recorded(stethos, perf, run, app, reference):
    perf(*PERF_RECORD, "-o", "theirs", app)
    stethos("record", "-N", app)
    stethos("flame", app)
    assert not cache_of(stethos).exists()
    stethos("record", app)
    kept = cache_of(stethos) / f"{build_id(run, app)}.elf"
    assert kept.read_bytes() == app.read_bytes()
    assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    run("strip", app)
    stethos("record", app)
    assert_whole_detail(stethos, run, reference, "-i", "theirs")
    app.unlink()
    assert_whole_detail(stethos, run, reference, "-i", "theirs")


def test_perfs_cache_is_read(stethos, perf, run, app, reference):
    perf(*[word for word in PERF_RECORD if word != "-N"], app)
    app.unlink()
    assert symbols(stethos) == {None}
    assert_whole_detail(stethos, run, reference, env={"HOME": perf.home})
    assert_whole_detail(stethos, run, reference, env={"PERF_BUILDID_DIR": perf.home / ".debug"})


def test_the_least_recently_recorded_make_room(stethos, build):
    first, second, third = (
        build("inlines.c", "-O2", "-static", f"-Wl,--build-id=0x{digit * 40}") for digit in "123"
    )
    limit = {"STETHOS_CACHE_SIZE": int(first.stat().st_size * 2.5)}
    cache_of(stethos).mkdir(parents=True, mode=0o700)
    (cache_of(stethos) / "notes").write_text("not ours")
    for program in (first, second, first, third):
        stethos("record", "--all-user", program, 20, env=limit)
    kept = {path.name for path in cache_of(stethos).iterdir()}
    assert kept == {"1" * 40 + ".elf", "3" * 40 + ".elf", "notes"}

    said = stethos("record", "-v", second, 20, env={"STETHOS_CACHE_SIZE": "100K"}).stderr
    assert "2" * 40 + ".elf: File too large" in said
    said = stethos("record", second, 20, env={"STETHOS_CACHE_SIZE": "lots"}).stderr
    assert "STETHOS_CACHE_SIZE is 'lots'" in said


def test_a_link_in_the_cache_is_neither_read_nor_written_through(stethos, perf, run, app, tmp_path):
    perf(*PERF_RECORD, "-o", "theirs", app)
    cache_of(stethos).mkdir(parents=True, mode=0o700)
    entry = cache_of(stethos) / f"{build_id(run, app)}.elf"
    entry.symlink_to(app.rename(tmp_path / "elsewhere"))
    assert symbols(stethos, "-i", "theirs") == {None}

    (tmp_path / "elsewhere").rename(app)
    (tmp_path / "elsewhere").write_text("precious")
    stethos("record", app)
    assert (tmp_path / "elsewhere").read_text() == "precious" and not entry.is_symlink()


@needs_root
@pytest.mark.parametrize("step", [".cache", ".cache/stethos", ".cache/stethos/binaries"])
def test_another_users_link_on_the_way_is_not_followed(stethos, app, tmp_path, step):
    (tmp_path / "precious").mkdir()
    link = stethos.home / step
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(tmp_path / "precious")
    os.lchown(link, NOBODY, NOBODY)
    assert "others could tamper with it" in stethos("record", "-v", app).stderr
    assert list((tmp_path / "precious").iterdir()) == []

    os.lchown(link, 0, 0)
    stethos("record", app)
    assert list((tmp_path / "precious").rglob("*.elf"))


# ---- Archives


def test_an_archive_names_perfs_recording_anywhere(stethos, perf, run, app, reference, tmp_path):
    strip_to(run, app, tmp_path / "app.debug", link=True)
    perf(*PERF_RECORD, app)
    before = stethos("script", "-F", "+srcline").stdout
    assert "tar xf perf.data.tar.zst" in stethos("archive").stderr
    assert (tmp_path / "perf.data.tar.zst").stat().st_mode & 0o777 == 0o600
    for name in ("app", "app.debug", "perf.data"):
        (tmp_path / name).unlink()

    (tmp_path / "there").mkdir()
    run("tar", "xf", "perf.data.tar.zst", "-C", "there")
    elsewhere = ["-i", "there/perf.data", "--symfs", "/dev"]
    assert stethos("script", "-F", "+srcline", *elsewhere).stdout == before
    assert_whole_detail(stethos, run, reference, *elsewhere)
    theirs = perf(
        "--buildid-dir", "there/.debug", "script", "-i", "there/perf.data", "-GF", "ip,sym"
    )
    assert " c\n" in theirs.stdout


def test_an_archive_takes_a_lost_binary_from_the_cache(stethos, run, app, reference):
    name = "a recording with a long name " * 5
    stethos("record", "-g", "-o", name, app)
    app.unlink()
    packed = stethos("archive", name, "-o", "-")
    assert warnings(packed.stderr) == []
    wanted = build_id(run, reference)
    for member, original in [
        (f".debug/.build-id/{wanted[:2]}/{wanted[2:]}/elf", reference),
        (name, stethos.directory / name),
    ]:
        assert run("tar", "xO", "--zstd", member, input=packed.data).data == original.read_bytes()


def test_an_archive_says_what_it_lacks(stethos, app):
    stethos("record", "-N", app)
    app.unlink()
    (warning,) = warnings(stethos("archive").stderr)
    assert warning == f"{app} was not found, so it is left out; the recording has its names"


@pytest.mark.parametrize(
    "words, status, said",
    [
        (["missing"], 1, "cannot open missing"),
        ([WORKLOADS / "inlines.c"], 1, "inlines.c is not"),
        (["-o", "/dev/full"], 1, "No space left"),
        (["-o", "perf.data"], 1, "would replace the recording"),
        (["one", "two"], 129, "one recording"),
        (["--unpack"], 129, "tar xf"),
    ],
)
def test_a_failed_archive_says_why_and_leaves_nothing(stethos, tmp_path, words, status, said):
    stethos("record", "-N", "true")
    assert said in stethos("archive", *words, status=status).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["perf.data"]


# ---- debuginfod, always on loopback

# The server has no option for the address it listens on.
ONLY_LOOPBACK = """
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>
int bind(int fd, const struct sockaddr *any, socklen_t size) {
    if (any->sa_family == AF_INET6)
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &((struct sockaddr_in6 *)any)->sin6_addr);
    if (any->sa_family == AF_INET)
        inet_pton(AF_INET, "127.0.0.1", &((struct sockaddr_in *)any)->sin_addr);
    return syscall(SYS_bind, fd, any, size);
}"""


@pytest.fixture(scope="module")
def served(runners, build, tmp_path_factory):
    """Debian's server with a stripped `app` and its debug data; and recordings of it."""
    if not shutil.which("debuginfod"):
        pytest.skip("debuginfod is not installed")
    directory = tmp_path_factory.mktemp("served")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        run, perf, stethos = (
            stack.enter_context(runners(kind, directory)) for kind in ("any", "perf", "stethos")
        )
        app = own_copy(build, directory)
        strip_to(run, app, directory / "files/app.debug")
        perf(*PERF_RECORD, "-o", "theirs", app)
        stethos("record", "-N", "-g", "-o", "ours", app)
        wanted = build_id(run, app.rename(directory / "files/app"))
        confined = {"LD_PRELOAD": build(ONLY_LOOPBACK, "-shared", "-fPIC")}
        run.start("debuginfod", "-p", port, "-d", "index", "-F", "files", env=confined)
        url = f"http://127.0.0.1:{port}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def has_both():
            with contextlib.suppress(OSError):
                kinds = ("executable", "debuginfo")
                return all(direct.open(f"{url}/buildid/{wanted}/{each}").read() for each in kinds)

        wait_for(has_both)
        yield directory, {"DEBUGINFOD_URLS": url}


@pytest.mark.parametrize("name", ["theirs", "ours"])
def test_a_server_gives_what_is_missing_once(stethos, run, served, reference, name):
    directory, server = served
    recording = ["-i", directory / name]
    assert not set(CALLS) & symbols(stethos, *recording)
    said = stethos("report", "-v", *recording, env=server).stderr
    assert "app: asked debuginfod for its debug data: downloaded" in said
    assert ("app: asked debuginfod for its code" in said) == (name == "theirs")
    assert_whole_detail(stethos, run, reference, *recording)


@needs_root
@pytest.mark.parametrize("step", [".cache", ".cache/debuginfod_client", ".debuginfod_client_cache"])
def test_no_download_follows_another_users_link(stethos, served, tmp_path, step):
    directory, server = served
    link = stethos.home / step
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(tmp_path)
    os.lchown(link, NOBODY, NOBODY)
    said = stethos("report", "-i", directory / "theirs", env=server).stderr
    assert list(tmp_path.iterdir()) == [] and "DEBUGINFOD_CACHE_PATH" in said

    chosen = server | {"DEBUGINFOD_CACHE_PATH": tmp_path}
    assert "churn" in stethos("report", "-i", directory / "theirs", env=chosen).stdout


def test_the_library_is_loaded_only_for_a_question(stethos, served, app):
    directory, server = served
    watched = {"LD_DEBUG": "files"}
    for words, env in [
        (["report", "-i", directory / "ours"], watched),
        (["record", "-g", app], watched | server),
        (["stat", "true"], watched | server),
    ]:
        assert "libdebuginfod" not in stethos(*words, env=env).stderr
    words = ["report", "-i", directory / "ours", "--symfs", "/dev"]
    assert "libdebuginfod" in stethos(*words, env=watched | server).stderr


class Trickle(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(100 << 20))
        self.end_headers()
        with contextlib.suppress(OSError):
            for _ in range(400):
                self.wfile.write(bytes(100000))
                time.sleep(0.1)

    def log_message(self, *_):
        pass


def test_a_slow_server_shows_progress_and_is_given_up(stethos, run, served, reference):
    directory, server = served
    recording = ["-i", directory / "ours"]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Trickle) as slow:
        threading.Thread(target=slow.serve_forever, args=[0.01], daemon=True).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{slow.server_port}", "DEBUGINFOD_MAXTIME": 2}
        screen, terminal = pty.openpty()
        result = stethos("report", *recording, env=env, stderr=terminal, timeout=20)
        said = os.read(screen, 1 << 16).decode()
        os.close(screen), os.close(terminal)
        slow.shutdown()
    assert "app+0x" in result.stdout and "Downloading the debug data of" in said
    assert said.count("ran out of time") == 1
    assert_whole_detail(stethos, run, reference, *recording, env=server)


def test_a_dead_server_gets_one_warning(stethos, run, served, reference):
    directory, server = served
    recording = ["-i", directory / "theirs"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        (warning,) = warnings(stethos("report", *recording, env=env).stderr)
    assert "debuginfod failed (Connection refused)" in warning
    assert_whole_detail(stethos, run, reference, *recording, env=server)
