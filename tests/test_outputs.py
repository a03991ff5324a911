"""What every command promises of the files that it writes: see docs/files.md."""

import gzip
import os
import re
import shutil
import signal
import subprocess

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.running import wait_for


# Each is followed by the name of its output.
WRITERS = [
    "flame -o",
    "flame --diff out perf.data -o",
    "collapse -o",
    "heatmap -o",
    "view -o",
    "archive -o",
    "export --format pprof -o",
    "list sw -o",
]
COUNTERS = ["stat -o out true", "stat --append -o out true", "ocount -f out true"]
COMMANDS = [f"{each} out" for each in WRITERS] + COUNTERS
NEW_OUTPUT = [each for each in COMMANDS if "--diff" not in each]
RECORDERS = ["record -o out true", "stat record -o out true", "inject -o out"]


@pytest.fixture(scope="module")
def original(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    with runners("stethos", directory) as stethos:
        stethos("record", "-g", build("known_split.c", "-O2", "-g"), 20)
    return directory / "perf.data"


@pytest.fixture
def recording(original, tmp_path):
    shutil.copy(original, tmp_path)
    return original.read_bytes()


def mode(path):
    return path.stat().st_mode & 0o777


def names(directory):
    return sorted(path.name for path in directory.iterdir())


# ---- Nothing is lost


@pytest.mark.parametrize("words", [*COMMANDS, pytest.param("trace -o out true", marks=needs_root)])
def test_no_output_replaces_a_recording(stethos, recording, tmp_path, words):
    for contents in (recording, gzip.compress(recording)):
        (tmp_path / "out").write_bytes(contents)
        assert "would replace the recording out" in stethos(*words.split(), status=1).stderr
        assert (tmp_path / "out").read_bytes() == contents
        assert names(tmp_path) == ["out", "perf.data"]


@needs_root
def test_no_output_replaces_a_trace_that_goes_on(stethos, tmp_path):
    tracer = stethos.start("trace", "-o", "out", "cat", stdin=subprocess.PIPE)
    wait_for(lambda: (tmp_path / "out").exists())
    for words in [], ["--append"]:
        assert "still writing" in stethos("stat", *words, "-o", "out", "true", status=1).stderr
    tracer.finish()
    assert "exit_group" in (tmp_path / "out").read_text()
    stethos("stat", "-o", "out", "true")


def test_a_recording_is_not_written_over_through_a_descriptor(stethos, recording, tmp_path):
    with open(tmp_path / "perf.data", "rb") as held:
        path = f"/dev/fd/{held.fileno()}"
        said = stethos("flame", "-o", path, pass_fds=[held.fileno()], status=1).stderr
    assert "would replace" in said and (tmp_path / "perf.data").read_bytes() == recording


@pytest.mark.parametrize("words", ["flame -o a a", "flame --diff a -o a b", "collapse -o a b a"])
def test_no_output_replaces_a_text_that_it_is_made_from(stethos, tmp_path, words):
    for name in "ab":
        (tmp_path / name).write_text("main;work 3\n")
    assert "would replace the input a" in stethos(*words.split(), status=1).stderr
    assert (tmp_path / "a").read_text() == "main;work 3\n"


def test_an_input_is_not_pushed_out_by_a_backup(stethos, recording, tmp_path):
    (tmp_path / "perf.data.old").write_bytes(recording)
    (tmp_path / "perf.data").write_text("newer")
    stethos("inject", "-i", "perf.data.old", "-o", "perf.data", status=1)
    assert (tmp_path / "perf.data.old").read_bytes() == recording


@needs_root
def test_a_file_that_cannot_be_read_may_be_a_recording(unprivileged, original):
    shutil.copy(original, unprivileged.directory / "out")
    assert "may be a recording" in unprivileged("list", "-o", "out", "sw", status=1).stderr


def command_of(stethos, name):
    return re.search(r"cmdline : (.*)", stethos("report", "--header-only", "-i", name).stdout)[1]


def test_a_recorder_keeps_its_name_while_others_come_and_go(stethos, tmp_path):
    slow = stethos.start("record", "sleep", 60)
    wait_for((tmp_path / "perf.data").exists)
    for number in (1, 2):
        said = stethos("record", "echo", number).stderr
        assert "another run is using perf.data" in said and f"MB to perf.data.{number} " in said
    slow.send_signal(signal.SIGINT)
    assert "MB to perf.data " in slow.finish().stderr
    assert names(tmp_path) == ["perf.data", "perf.data.1", "perf.data.2"]
    for name, command in zip(names(tmp_path), ["sleep 60", "echo 1", "echo 2"]):
        assert command in command_of(stethos, name)


@pytest.mark.parametrize("options", [[], ["--switch-output"]])
def test_recorders_that_start_together_lose_nothing(stethos, recording, tmp_path, options):
    recorders = [stethos.start("record", *options, "sh", "-c", f"sleep 60 #{n}") for n in range(4)]
    wait_for(lambda: len(names(tmp_path)) == 5)
    for recorder in recorders:
        recorder.send_signal(signal.SIGINT)
    for number, recorder in enumerate(recorders):
        name = re.search(r"MB to (\S+)", recorder.finish().stderr)[1]
        assert f"#{number}" in command_of(stethos, name)
    assert (tmp_path / "perf.data.old").read_bytes() == recording


@pytest.mark.parametrize(
    "words",
    ["./missing", "-I 10 ./missing", "-e bogus true", "--post false true", "record ./missing"],
)
def test_a_failed_stat_keeps_the_old_file(stethos, tmp_path, words):
    (tmp_path / "out").write_text("kept")
    assert stethos("stat", "-o", "out", *words.split(), status=None).returncode
    assert names(tmp_path) == ["out"] and (tmp_path / "out").read_text() == "kept"


@pytest.mark.parametrize("command, usual", [("flame", "flame.svg"), ("heatmap", "heatmap.svg")])
def test_a_discarded_picture_is_not_saved(stethos, recording, tmp_path, command, usual):
    (tmp_path / usual).write_text("kept")
    stethos(command, "perf.data", stdout=subprocess.DEVNULL)
    assert (tmp_path / usual).read_text() == "kept"


@pytest.mark.parametrize("words", ["flame --", "view --", "stat -o out", "stat record"])
def test_a_killed_run_leaves_nothing(stethos, tmp_path, words):
    victim = stethos.start(*words.split(), "sh", "-c", "touch started; sleep 60")
    wait_for((tmp_path / "started").exists)
    victim.end()
    assert names(tmp_path) == ["started"]


@pytest.mark.guest
def test_the_same_holds_where_files_cannot_be_nameless(oldest_guest):
    """The directory that a guest shares is on 9p, which has no O_TMPFILE."""
    script = f"""
        cd $(mktemp -d -p {oldest_guest.machine.share})
        stethos record true
        touch -d @1 perf.data # the host's clock stamped it, and the guest's lags behind
        stethos record -g seq 100000 >/dev/null; stethos flame -o out
        stethos flame -o out 2>&1 | grep -E 'cut|damaged' || true
        stethos stat -o counts sh -c 'kill -9 $PPID' || true
        ls -A; stat -c %a perf.data; tail -n 1 out
    """
    assert oldest_guest(script).stdout.split() == "out perf.data perf.data.old 600 </svg>".split()


# ---- Who may read


@needs_root
def test_a_trace_is_private(stethos, tmp_path):
    stethos("trace", "-o", "live", "true", umask=0)
    stethos("trace", "record", "true")
    stethos("trace", "-i", "perf.data", "-o", "replayed", umask=0)
    assert mode(tmp_path / "live") == mode(tmp_path / "replayed") == 0o600


@pytest.mark.parametrize("words", NEW_OUTPUT)
def test_replacing_a_file_never_widens_its_mode(stethos, recording, tmp_path, words):
    (tmp_path / "out").write_text("old")
    (tmp_path / "out").chmod(0o600)
    stethos(*words.split(), umask=0)
    assert mode(tmp_path / "out") == 0o600 and (tmp_path / "out").read_bytes() != b"old"


def test_a_new_picture_follows_the_umask(stethos, recording, tmp_path):
    stethos("flame", "-o", "out", umask=0o027)
    assert mode(tmp_path / "out") == 0o640


@needs_root
def test_a_groups_rights_do_not_pass_to_another_group(stethos, unprivileged):
    out = unprivileged.directory / "out"
    for runner, group, bits in (
        (stethos, 4321, 0o640),
        (unprivileged, unprivileged.directory.stat().st_gid, 0o600),
    ):
        out.touch()
        os.chown(out, -1, 4321)
        out.chmod(0o640)
        runner("list", "-o", out, "sw", umask=0)
        assert (out.stat().st_gid, mode(out)) == (group, bits)
        out.write_text("")


def test_source_from_a_closed_directory_goes_only_into_a_closed_page(stethos, run, unprivileged):
    top = unprivileged.directory.parent  # which everyone can reach
    (top / "closed" / "open").mkdir(parents=True)
    source = shutil.copy(WORKLOADS / "known_split.c", top / "closed" / "open")
    os.chmod(source, 0o644)
    run("gcc", "-O2", "-g", source, "-o", "app")
    stethos("record", "-g", "./app", 20)
    without_text = len(stethos("view", "--no-source", "-o", "-").data)
    for directory_mode, page_mode in ((0o755, 0o644), (0o750, 0o600)):
        (top / "closed").chmod(directory_mode)
        page = stethos.directory / f"{page_mode}.html"
        said = stethos("view", "-o", page, umask=0o022).stderr
        assert mode(page) == page_mode and page.stat().st_size > without_text
        assert ("for you alone" in said) == (page_mode == 0o600)
    piped = stethos("view", "-o", "-")
    assert "private directory" in piped.stderr and len(piped.data) == without_text

    stethos("operf", "./app", 20)
    for directory_mode, listing_mode in ((0o755, 0o644), (0o750, 0o600)):
        (top / "closed").chmod(directory_mode)
        stethos("opannotate", "--source", "-o", listing_mode, umask=0o022)
        (listing,) = (stethos.directory / str(listing_mode)).rglob("known_split.c")
        assert mode(listing) == listing_mode


# ---- sudo


@pytest.fixture
def sudo(stethos, unprivileged, original):
    """Runs stethos as sudo would for the user of `unprivileged`, in that user's directory."""
    home = unprivileged.directory
    shutil.copy(original, home)
    user = {"SUDO_UID": home.stat().st_uid, "SUDO_GID": home.stat().st_gid}
    return lambda *words: stethos(*words, cwd=home, env=user)


@needs_root
@pytest.mark.parametrize("words", [*NEW_OUTPUT, *RECORDERS, "trace -o out true", "manual out"])
def test_under_sudo_a_file_is_the_users(sudo, unprivileged, words):
    sudo(*words.split())
    home, made = unprivileged.directory.stat(), (unprivileged.directory / "out").stat()
    assert (made.st_uid, made.st_gid) == (home.st_uid, home.st_gid)


@needs_root
def test_a_recording_made_under_sudo_is_read_with_it_and_without(sudo, unprivileged):
    sudo("record", "-e", "page-faults", "-c", 1, "true")
    assert sudo("script").stdout.count("page-faults") > 10
    assert unprivileged("script").stdout.count("page-faults") > 10


@needs_root
def test_under_sudo_nothing_is_given_away_where_the_user_cannot_write(sudo, unprivileged):
    home = unprivileged.directory
    system = home.parent / "system"
    system.mkdir()
    system.chmod(0o775)  # for root's group, which the user is not in
    (system / "precious").write_text("kept")
    (home / "way").symlink_to(system)
    (home / "link").symlink_to(system / "precious")
    for path in (system / "direct", "way/linked", "link"):
        sudo("record", "-o", path, "true")
    assert {path.name: path.stat().st_uid for path in system.iterdir()} == dict.fromkeys(
        ["direct", "linked", "precious"], 0
    )
    assert (system / "precious").read_text() == "kept"
