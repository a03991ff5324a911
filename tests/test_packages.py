"""What users install: the three packages, the man pages and the completions."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from support import ROOT
from support.backends import Mock
from support.guests import CROSS_BUILD, Guest
from support.marks import needs_root

COMPLETIONS = ROOT / "packaging" / "completions"
# One worker takes them all, since they make the packages in one directory.
pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("packages")]


@pytest.fixture(scope="module")
def packages(binary):
    if binary != ROOT / "build" / "stethos" or not shutil.which("dpkg-shlibdeps"):
        pytest.skip("packages are made of the optimised build, on Debian")
    subprocess.run([ROOT / "packaging" / "make", binary.parent], check=True)
    return binary.parent / "packages"


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-static")


def check_installation(run, prefix, split):
    run(prefix / "bin/stethos", "flame", "--", split, 30)
    assert "sixty" in (run.directory / "flame.svg").read_text()
    assert run(prefix / "libexec/stethos/perf", "--version").stdout.startswith("perf version 7.3")
    assert list(prefix.glob("share/man/man1/stethos-record.1*"))
    assert (prefix / "share/bash-completion/completions/stethos").exists()
    (completion,) = prefix.glob("share/zsh/*/_stethos")
    if shutil.which("zsh"):
        searched = run("zsh", "-fc", "print -l $fpath").stdout.split()
        assert f"/{completion.parent.relative_to(run.directory)}" in searched


def test_meson_install(run, packages, split, tmp_path):
    run("meson", "install", "-C", packages.parent, "--no-rebuild", "--destdir", tmp_path)
    check_installation(run, tmp_path / "usr/local", split)


@pytest.mark.slow
def test_meson_install_from_a_clone(run, split, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    clone = tmp_path / "clone"
    run("git", "clone", ROOT.as_uri(), clone)
    for step in ("./dev build", "meson compile -C build", "meson install -C build --no-rebuild"):
        subprocess.run(step.split(), cwd=clone, env={**os.environ, "DESTDIR": tmp_path}, check=True)
    shutil.rmtree(clone)
    check_installation(run, tmp_path / "usr/local", split)


def test_the_debian_package(run, packages, split, tmp_path):
    (package,) = packages.glob("*.deb")
    assert "libdw1" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, ".")
    assert "stethos agent" in (tmp_path / "lib/systemd/system/stethos-agent.service").read_text()
    assert (tmp_path / "etc/default/stethos-agent").exists()
    assert not list(tmp_path.glob("**/*.wants")), "the agent is off until it is enabled"
    check_installation(run, tmp_path / "usr", split)


@needs_root
def test_the_tarball_in_a_bare_root(run, packages, split, tmp_path):
    run("tar", "xf", *packages.glob("*.tar.gz"), "--strip-components=1")
    shutil.copy(split, tmp_path / "app")
    (tmp_path / "proc").mkdir()
    inside = ["unshare", f"--root={tmp_path}", "--mount-proc", "--pid", "--fork", "/bin/stethos"]
    # unshare mounts only on a mount point.
    inside = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$0"; "$@"', tmp_path, *inside]
    run(*inside, "flame", "--", "/app", 30)
    assert "sixty" in (tmp_path / "flame.svg").read_text()
    run(*inside, "record", "/app", 30)
    assert " ret" in run(*inside, "annotate", "--stdio").stdout
    features = run(*inside, "--version").stdout
    assert re.findall(r"(\w+) +no ", features) == ["debuginfod", "libcurl"]
    assert "capstone" in features
    with Mock() as server:
        said = run(*inside, "export", "--to", f"otlp+http://{server.address}", status=1).stderr
    assert "the portable binary has no libcurl" in said


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.sampled
def test_the_tarball_for_aarch64_in_a_bare_root(packages, machines, build):
    guest = Guest(machines("aarch64-6.1"), build.cache)  # which makes the cross build
    subprocess.run([ROOT / "packaging" / "make", packages.parent, CROSS_BUILD], check=True)
    (made,) = packages.glob("*-aarch64.tar.gz")
    tarball = guest.put(made)
    made.unlink()  # the other tests expect one
    # Without tables, whole stacks show that the code was decoded.
    flags = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]
    guest.build("known_split.c", "-O2", "-static", *flags, name="app")
    features, stacks, code = guest(
        f"""tar xzf {tarball} --strip-components=1
        test -f share/man/man1/stethos-record.1
        mkdir proc sys
        unshare --mount sh -ec 'mount --bind /proc proc; mount --bind /sys sys
            inside="chroot . /bin/stethos"
            $inside --version; echo @@
            $inside record -g -F 500 /app 50; $inside collapse; echo @@
            $inside annotate --stdio sixty'"""
    ).stdout.split("@@\n")
    assert re.findall(r"(\w+) +no ", features) == ["debuginfod", "libcurl"]
    assert re.search(r"^app;_start;.*main;descend;work;sixty \d+$", stacks, re.M)
    assert " madd " in code and " ret" in code


def test_man_pages_have_what_the_help_has(stethos, run, tmp_path):
    stethos("manual", "pages")
    commands = re.findall(r"^  ([a-z-]+)  ", stethos("--help").stdout, re.M)
    overview = run("man", "-l", "pages/stethos.1").stdout
    assert "record" in commands and all(f"stethos-{name}(1)" in overview for name in commands)
    pages = sorted((tmp_path / "pages").iterdir())
    assert run("groff", "-k", "-man", "-ww", "-z", "-Tutf8", *pages).stderr == ""
    flags = set(re.findall(r"--[a-z-]+", stethos("stat", "--help").stdout))
    page = run("man", "-l", "pages/stethos-stat.1", env={"MANWIDTH": 300}).stdout
    assert flags <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize(
    "words, found",
    [
        ("rec", ["record"]),
        ("record -g --off", ["--off-cpu"]),
        ("mem record --phys", ["--phys-data"]),
        ("stat -ae cs,task-cl", ["cs,task-clock"]),
        ("record -o per", []),
        ("record ./app --off", []),
        ("nonsense --o", []),
    ],
)
def test_candidates(stethos, words, found):
    lines = stethos("complete", "--", *words.split()).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == found


SHELLS = {
    "bash --norc": f"source {COMPLETIONS}/stethos.bash",
    "zsh -f": f"fpath+={COMPLETIONS}; autoload compinit; compinit -uD",
    "fish --no-config": f"source {COMPLETIONS}/stethos.fish",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_a_command_a_flag_and_an_event(run, binary, tmp_path, shell):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"{shell.split()[0]} is not installed")
    event = "sched:sched_process_exec" if os.geteuid() == 0 else "page-faults"
    (tmp_path / "stethos").symlink_to(binary)
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TERM": "xterm"}
    running = run.start("setsid", "-wc", *shell.split(), env=settings, **streams)
    typed = f"stethos sta\t--outp\tcounts -e {event[:-1]}\ttrue"
    os.write(keyboard, f"{SHELLS[shell]}\n{typed}\nexit\n".encode())
    for _ in range(600):
        if running.poll() is None and select.select([keyboard], [], [], 0.1)[0]:
            os.read(keyboard, 65536)
    os.close(keyboard)
    os.close(terminal)
    assert event in (tmp_path / "counts").read_text()
