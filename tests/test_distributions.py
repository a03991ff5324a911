"""Building elsewhere: with other distributions' headers, and in newer releases of Debian."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.profiles import folded, share
from support.stacks import callers, whole_share

HEADERS = Path("/usr/include")
BUILD = Path("/builds") / ROOT.relative_to("/")  # in a root, which checkouts share
ENTER = """
    mkdir -p "$0/source" "$0/work" "$0/proc" "$0/sys" "$0/dev"
    mount -o bind,ro "$1" "$0/source"
    mount --bind . "$0/work"
    for each in proc sys dev; do mount --rbind /$each "$0/$each"; done
    shift
    exec chroot "$0" env --chdir=/work PATH=/usr/bin HOME=/work XDG_CACHE_HOME= "$@"
"""


def headers_without(directory, name):
    """Makes a system's directory of headers in `directory`, with all of this one's but `name`."""
    made = directory / "usr/include"
    made.mkdir(parents=True)
    if not (HEADERS / name).is_dir():
        pytest.skip(f"this needs Debian's {HEADERS / name}")
    for header in HEADERS.iterdir():
        if header.name != name:
            (made / header.name).symlink_to(header)
    return made


def compile_with_those(run, source):
    flags = ["-isysroot", ".", f"-I{ROOT}/src", "-D_GNU_SOURCE", "-Wall", "-Werror", "-MD"]
    run("gcc", *flags, "-c", ROOT / "src" / source, "-o", "made.o")
    return (run.directory / "made.d").read_text()


def test_red_hat_has_no_directory_for_libiberty(run, tmp_path):
    made = headers_without(tmp_path, "libiberty")
    for name in ("demangle.h", "libiberty.h"):
        shutil.copy(HEADERS / "libiberty" / name, made)
    assert "/include/demangle.h" in compile_with_those(run, "symbols/demangle.c")


def test_capstone_6_says_aarch64_for_arm64(run, tmp_path):
    """Debian has no Capstone 6 yet, so these are the installed headers, renamed as it has them."""
    made = headers_without(tmp_path, "capstone") / "capstone"
    made.mkdir()
    for header in (HEADERS / "capstone").glob("*.h"):
        text = header.read_text().replace("arm64", "aarch64").replace("ARM64", "AARCH64")
        text = re.sub(r"(define CS_API_MAJOR) \d", r"\1 6", text)
        (made / header.name.replace("arm64", "aarch64")).write_text(text)
    assert "/capstone/aarch64.h" in compile_with_those(run, "arch/decoder_aarch64.c")
    assert b"libcapstone.so.6\0" in (tmp_path / "made.o").read_bytes()


def test_a_warning_does_not_stop_a_users_build(run, tmp_path):
    options = json.loads(run("meson", "introspect", "--buildoptions", ROOT / "meson.build").stdout)
    assert [option["value"] for option in options if option["name"] == "werror"] == [False]

    elsewhere = """
        is_debian_12() { false; }
        meson() { echo "$@" >asked; }
        ninja() { true; }"""
    for directory in ("tools", "build", "src", "tests/unit"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "tools/packages.sh").write_text(f'source "{ROOT}/tools/packages.sh"{elsewhere}')
    run(shutil.copy(ROOT / "dev", tmp_path), "build")
    assert (tmp_path / "asked").read_text() == "setup -Dwerror=false build\n"


@pytest.fixture(scope="module", params=["trixie", "unstable"])
def inside(request, runners, tmp_path_factory):
    """Runs a program in a root of that release, where stethos has built with no warning."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        pytest.skip("entering a root of Debian takes root, on Debian")
    unpack = ["bash", "-c", f"source tools/packages.sh && need_build_root {request.param}"]
    root = subprocess.run(unpack, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    with runners("any", tmp_path_factory.mktemp(request.param)) as run:

        def run_inside(*words, **options):
            return run(
                "unshare", "--mount", "sh", "-ec", ENTER, root.strip(), ROOT, *words, **options
            )

        options = ["--reconfigure", "-Dwerror=true", "-Ddebug=false"]
        run_inside("meson", "setup", *options, BUILD, "/source", timeout=600)
        built = run_inside("ninja", "-C", BUILD, "-k0", "stethos", status=None, timeout=3600)
        assert built.returncode == 0, built.stdout
        yield run_inside


@pytest.mark.slow
@pytest.mark.sampled
def test_the_main_job_in_a_newer_release(inside):
    def stethos(*words):
        return inside(BUILD / "stethos", *words)

    assert re.findall(r"(\w+) +no ", stethos("--version").stdout) == []
    inside("cc", "-O2", "-g", "-o", "app", "/source/tests/workloads/known_split.c")
    stethos("record", "-g", "./app", 1500, 200, 1000)  # a stack that only BPF can copy
    stacks = folded(stethos("collapse", "--no-inline").stdout)
    assert whole_share(stacks) > 99
    for function, percent in {"sixty": 60, "thirty": 30, "ten": 10}.items():
        assert share(stacks, function) == pytest.approx(percent, abs=5)
    assert ("main", *["descend"] * 200, "work") in {way[-202:] for way in callers(stacks, "sixty")}

    report = stethos("report", "--stdio", "--no-children", "--no-inline", "-g", "none").stdout
    assert re.findall(r"\[\.\] (\w+)", report)[:3] == ["sixty", "thirty", "ten"]
    assert "sixty" in stethos("flame", "-o", "-").stdout
    code = stethos("annotate", "--stdio", "sixty").stdout
    assert "imul" in code and "6364136223846793005UL" in code

    stethos("record", "--wall", "sleep", 0.2)
    assert re.search(r"__libc_start_main.*nanosleep;.*\[sleeping\]", stethos("collapse").stdout)
    calls = stethos("trace", "-o", "-", "sh", "-c", "cat /source/LICENSE >/dev/null; true").stdout
    assert re.search(r'cat/\d+ +openat\(.*"/source/LICENSE".* = 3', calls)
