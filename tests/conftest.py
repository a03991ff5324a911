"""Fixtures for the end-to-end tests. A typical test:

    def test_report_names_the_hot_function(stethos, perf, build):
        stethos("record", "--", build("known_split.c", "-O2"), 100)
        assert "sixty" in stethos("report").stdout
        assert "sixty" in perf("report", "--stdio").stdout
        assert "cannot open" in stethos("report", "-i", "nothing", status=1).stderr

Programs run in the test's tmp_path. support/running.py has the options they take.
"""

import contextlib
import functools
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import NOBODY, ROOT, SHARED  # noqa: E402
from support.browsing import chromium  # noqa: E402
from support.compiling import Compiler  # noqa: E402
from support.guests import MACHINES, Guest, Machine  # noqa: E402
from support.running import Runner  # noqa: E402
from support.terminals import Terminal  # noqa: E402

PERF_LIMITS = ["timeout", "--kill-after=5", "300", "prlimit", f"--as={4 << 30}"]
HARM = re.compile(r"^E .*(Sanitizer|runtime error:|exited with -|TimeoutExpired)", re.M)
SECOND_TRIES_MAX = 8
QUICK_MACHINE = "x86_64-6.12"  # the only one that ./dev test boots


def pytest_configure(config):
    """Makes the directory of compiled programs, which any user may read, once for all workers."""
    # Background jobs and nohup ignore these, and so would every program that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if "STETHOS_TEST_PROGRAMS" not in os.environ:
        directory = tempfile.mkdtemp(prefix="stethos-programs-")
        os.chmod(directory, 0o755)
        os.environ["STETHOS_TEST_PROGRAMS"] = directory
        config.add_cleanup(lambda: shutil.rmtree(directory))


def pytest_collection_modifyitems(items):
    """The guests go first, since each keeps one worker busy for minutes."""
    items.sort(key=lambda item: not item.get_closest_marker("guest"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Says in each report whether chance may explain a failure. It never explains a crash."""
    report = (yield).get_result()
    is_sampled = item.get_closest_marker("sampled") is not None
    report.may_be_chance = is_sampled and not HARM.search(report.longreprtext)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    """Lists the failed tests in $STETHOS_SECOND_TRIES, if chance may explain them all."""
    stats, path = terminalreporter.stats, os.environ.get("STETHOS_SECOND_TRIES")
    failed = stats.get("failed", [])
    if hasattr(config, "workerinput"):  # a worker knows only of its own failures
        return
    if not path or exitstatus != pytest.ExitCode.TESTS_FAILED or "error" in stats:
        return
    # A worker that dies leaves a report without the attribute.
    is_chance = all(getattr(each, "may_be_chance", False) for each in failed)
    if is_chance and len(failed) <= SECOND_TRIES_MAX:
        names = (re.sub(r"@[\w.-]+$", "", each.nodeid) for each in failed)
        Path(path).write_text("".join(f"{name}\n" for name in names))


@pytest.fixture(scope="session")
def binary():
    """The path of the program under test: $STETHOS, or the optimised build."""
    return ROOT / os.environ.get("STETHOS", "build/stethos")


@pytest.fixture(scope="session")
def unsanitized(binary):
    """For a test of memory, or one in which the recorder must keep up with a brief program."""
    if b"san_init" in binary.read_bytes():
        pytest.skip("a sanitizer makes stethos far larger and slower")


@pytest.fixture(scope="session")
def build():
    """build("known_split.c", "-O2") or build("int main() {}") is the path of a program."""
    return Compiler(Path(os.environ["STETHOS_TEST_PROGRAMS"]))


@pytest.fixture(scope="session")
def shared():
    """The directory of public recordings that may lie beside the repository."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the corpus is not beside the repository, in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def runners(binary, tmp_path_factory):
    """For fixtures that outlive a test: `with runners("perf", directory) as perf:`."""
    programs = {"stethos": [binary], "perf": [*PERF_LIMITS, "perf"], "any": []}
    programs["newer-perf"] = [*PERF_LIMITS, "newer-perf"]

    def make(kind, directory):
        if kind == "perf" and not shutil.which("perf"):
            pytest.skip("perf is not installed")
        if kind == "newer-perf" and not shutil.which(kind):
            pytest.skip("this needs newer-perf, which './dev peers' takes from Debian's backports")
        home = tmp_path_factory.mktemp("home")
        return contextlib.closing(Runner(programs[kind], directory, home))

    return make


@pytest.fixture
def stethos(runners, tmp_path):
    """Runs the program under test. A crash or a sanitizer's report fails the test."""
    with runners("stethos", tmp_path) as runner:
        yield runner


@pytest.fixture
def perf(runners, tmp_path):
    """Runs perf, the oracle, within limits of time and memory."""
    with runners("perf", tmp_path) as runner:
        yield runner


@pytest.fixture
def newer_perf(runners, tmp_path):
    """Like `perf`, but the newest that Debian has."""
    with runners("newer-perf", tmp_path) as runner:
        yield runner


@pytest.fixture
def run(runners, tmp_path):
    """Runs any program: run("strip", path), or run.start(workload) for one to attach to."""
    with runners("any", tmp_path) as runner:
        yield runner


@pytest.fixture
def terminal(binary, run, tmp_path_factory):
    """Starts the program under test in tmux. support/terminals.py shows how to use it."""
    with contextlib.ExitStack() as running:

        def start(*words, **options):
            made = Terminal(run, tmp_path_factory.mktemp("tmux"), [binary, *words], **options)
            return running.enter_context(contextlib.closing(made))

        yield start


@pytest.fixture
def unprivileged(binary):
    """Like `stethos`, but never as root. Its files are in `unprivileged.directory`."""
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="stethos-unprivileged-") as name:
        top = Path(name)
        top.chmod(0o755)
        for directory in (top / "work", top / "home"):
            directory.mkdir()
            os.chown(directory, identity.get("user", -1), identity.get("group", -1))
        program = [shutil.copy(binary, top)]
        with contextlib.closing(Runner(program, top / "work", top / "home", **identity)) as runner:
            yield runner


@pytest.fixture(scope="session")
def browser():
    """A page of Chromium: see support/browsing.py."""
    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def machines(binary, tmp_path_factory):
    """The virtual machine of a given name. Each boots once, for the first test that needs it."""
    with contextlib.ExitStack() as running:

        @functools.cache
        def machine(name):
            made = Machine(name, binary, tmp_path_factory.mktemp("guest"))
            return running.enter_context(contextlib.closing(made))

        yield machine


def guest_fixture(names):
    """Runs a test once in each of these machines. support/guests.py shows how to use it."""
    marks = {name: [pytest.mark.guest, pytest.mark.xdist_group(name)] for name in names}
    for name in set(names) - {QUICK_MACHINE}:
        marks[name].append(pytest.mark.thorough)

    @pytest.fixture(params=[pytest.param(name, marks=marks[name]) for name in names])
    def fixture(request, machines, build):
        return Guest(machines(request.param), build.cache)

    return fixture


guest = guest_fixture(MACHINES)
x86_guest = guest_fixture(["x86_64-6.1", "x86_64-6.12"])
oldest_guest = guest_fixture(["x86_64-6.1"])
newest_guest = guest_fixture(["x86_64-6.12"])
arm_guest = guest_fixture(["aarch64-6.1"])
