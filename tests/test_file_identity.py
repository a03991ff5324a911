"""The right file for each mapping: without a build id, with another's, moved, or inside another."""

import os
import re
import shutil
import struct
import zipfile

import pytest

from support.naming import symbol_addresses, warnings
from support.profiles import self_shares
from support.running import wait_for
from support.runtimes import share, stacks

# Spins in NAME for as many milliseconds of CPU time as its argument says.
PROGRAM = """
#include <stdlib.h>
#include <time.h>
volatile unsigned long sink;
__attribute__((noipa)) void NAME(unsigned long n) { while (n--) sink OP n; }
int main(int count, char **words) { while (clock() < atol(words[1]) * 1000) NAME(1000000), sink++; }
"""
NO_ID = "-Wl,--build-id=none"
ONE_ID = "-Wl,--build-id=0x00112233445566778899aabbccddeeff00112233"
RECORD = ("record", "-e", "cpu-clock:u")


def adds(build, *flags):
    return build(PROGRAM, "-O2", "-DNAME=adds", "-DOP=+=", *flags)


def xors(build, *flags):
    return build(PROGRAM, "-O2", "-DNAME=xors", "-DOP=^=", *flags)


def hottest(stethos, *options):
    shares = self_shares(stethos, "symbol", *options)
    return max(shares, key=shares.get)


def has_xor(stethos, function, *options):
    listing = stethos("annotate", "--stdio", function, *options).stdout
    return bool(re.search(r":\s+(xor|eor)\s", listing))


# ---- No build id


@pytest.mark.parametrize("replace", ["cp {} app", "rm app; cp {} app"])
@pytest.mark.sampled
def test_programs_run_in_turn_from_one_path_have_their_own_names(stethos, build, tmp_path, replace):
    shutil.copy(adds(build, NO_ID), tmp_path / "app")
    script = f"./app 100; {replace.format(xors(build, NO_ID))}; ./app 100"
    assert warnings(stethos(*RECORD, "sh", "-c", script).stderr) == []
    shares = self_shares(stethos, "symbol")
    assert shares["adds"] > 35 and shares["xors"] > 35
    assert has_xor(stethos, "xors") and not has_xor(stethos, "adds")


@pytest.mark.sampled
def test_a_large_one_written_over_at_once_never_takes_the_next_ones_names(stethos, build, tmp_path):
    os.truncate(shutil.copy(adds(build, NO_ID), tmp_path / "app"), 20 << 20)
    stethos(*RECORD, "sh", "-c", f"./app 50; cp {xors(build, NO_ID)} app; ./app 50")
    assert 30 < self_shares(stethos, "symbol")["xors"] < 70


def test_a_file_without_a_build_id_is_known_by_its_contents(stethos, build, tmp_path):
    shutil.copy(xors(build, NO_ID), tmp_path / "app")
    stethos(*RECORD, "-N", "./app", 50)
    (tmp_path / "app").unlink()
    shutil.copy(xors(build, NO_ID), tmp_path / "app")
    assert has_xor(stethos, "xors")
    shutil.copy(adds(build, NO_ID), tmp_path / "app")
    assert "was not found" in stethos("annotate", "--stdio", "xors", status=1).stderr


@pytest.mark.sampled
def test_perfs_recording_of_a_replaced_program_gets_a_warning(stethos, perf, build, tmp_path):
    shutil.copy(adds(build, NO_ID), tmp_path / "app")
    script = f"./app 100; mv app old; cp {xors(build, NO_ID)} app; ./app 100"
    perf("record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "sh", "-c", script)
    assert "is not the build that was recorded" in stethos("report").stderr
    assert 30 < self_shares(stethos, "symbol")["xors"] < 70


# ---- One build id for two


def test_programs_that_share_a_build_id_keep_their_names_and_code(stethos, build, tmp_path):
    for name, program in ("first", adds(build, "-g", ONE_ID)), ("second", xors(build, ONE_ID)):
        shutil.copy(program, tmp_path / "app")
        stethos(*RECORD, "-o", name, "./app", 50)
    assert hottest(stethos, "-i", "second") == "xors"
    assert not has_xor(stethos, "adds", "-i", "first")
    (tmp_path / "app").unlink()
    assert has_xor(stethos, "xors", "-i", "second")


def test_a_debug_file_of_the_other_program_is_passed_over(stethos, run, build):
    run("objcopy", "--only-keep-debug", adds(build, "-g", ONE_ID), "app.debug")
    run("objcopy", "--add-gnu-debuglink=app.debug", xors(build, ONE_ID), "app")
    stethos(*RECORD, "./app", 50)
    assert hottest(stethos) == "xors"


# ---- Code that moved

MOVER = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#define HOT __attribute__((noipa, section("hot_code")))
extern char __start_hot_code[];
volatile unsigned long sink;
__attribute__((aligned(ROOM))) HOT void inner(unsigned long n) { while (n--) sink += n; }
HOT void outer(unsigned long n) { inner(n); sink++; }
__attribute__((aligned(ROOM))) HOT void beyond(void) {}
void work(long milliseconds) {
    static char copy[ROOM];
    char *at = __start_hot_code;
    memcpy(copy, at, ROOM);
    mmap(at, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(at, copy, ROOM);
    mprotect(at, ROOM, PROT_READ | PROT_EXEC);
    fclose(fopen("moved", "w"));
    while (clock() < milliseconds * 1000) outer(1000000);
}
"""
CALLER = "void work(long); long atol(const char *); int main(int n, char **w) { work(atol(w[1])); }"


def mover(build, kind):
    flags = ["-O1", "-fno-toplevel-reorder"]
    if kind == "library":
        return build(CALLER, build(MOVER, *flags, "-DROOM=0x200000", "-shared", "-fPIC"))
    return build(MOVER + CALLER, *flags, f"-DROOM={os.sysconf('SC_PAGESIZE')}", f"-fuse-ld={kind}")


@pytest.mark.parametrize("kind", ["bfd", "library"])
@pytest.mark.parametrize("options", [[], ["-d"]])
def test_code_that_moves_to_anonymous_memory_keeps_its_file(stethos, build, kind, options):
    stethos(*RECORD, "-g", *options, mover(build, kind), 100)
    assert share(stacks(stethos), "main", "work", "outer", "inner") > 80


@pytest.mark.parametrize("kind", ["bfd", "lld", "library"])
def test_code_that_moved_before_attaching(stethos, run, build, tmp_path, kind):
    process = run.start(mover(build, kind), 20000)
    wait_for((tmp_path / "moved").exists)
    stethos(*RECORD, "-g", "-p", process.pid, "--", "sleep", 0.2)
    assert share(stacks(stethos), "main", "work", "outer", "inner") > 80


# ---- Inside another file

MEMBER = "void NAME(volatile unsigned long *p) { for (long n = 20000000; n--;) *p OP n; }"
LOADER = """
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
int main(int count, char **words) {
    unsigned long sink;
    for (char **at = words + 2; *at; at += 2) {
        int file = open(words[1], O_RDONLY);
        char *code = mmap(0, 0x10000, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, atol(*at));
        ((void (*)(unsigned long *))(code + atol(at[1])))(&sink);
    }
}
"""


def pack(run, archive, libraries):
    """Stores each on a page boundary. Returns, for each, the page of its function and the rest."""
    page, places = os.sysconf("SC_PAGESIZE"), []
    with zipfile.ZipFile(archive, "w") as packed:
        for library in libraries:
            member = zipfile.ZipInfo(library.name)
            padding = -(packed.fp.tell() + 30 + len(library.name) + 4) % page
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            base = packed.fp.tell() + 30 + len(library.name) + len(member.extra)
            packed.writestr(member, library.read_bytes())
            start = int(re.search(r"(\w+) T", run("nm", library).stdout)[1], 16)
            places += [base + start // page * page, start % page]
    return places


@pytest.mark.parametrize("name, count", [("app.apk", 2), ("bundle", 1)])
@pytest.mark.sampled
def test_libraries_mapped_from_inside_another_file(stethos, run, build, tmp_path, name, count):
    functions = [("xors", "^="), ("adds", "+=")][:count]
    flags = ["-O2", "-shared", "-fPIC", "-nostdlib"]
    libraries = [build(MEMBER, *flags, f"-DNAME={f}", f"-DOP={op}", name=f) for f, op in functions]
    places = pack(run, tmp_path / name, libraries)
    stethos(*RECORD, "-g", build(LOADER), name, *places)
    (tmp_path / name).unlink()
    found = stacks(stethos)
    assert all(share(found, "main", function) > 40 / count for function, _ in functions)
    assert has_xor(stethos, "xors")


# ---- No symbols


def test_annotate_takes_the_place_of_code_that_only_calls(stethos, run, build):
    source = PROGRAM.replace("int main", "void spin") + "int main(int n, char **w) { spin(n, w); }"
    whole = build(source, "-O1", "-fno-inline", "-DNAME=xors", "-DOP=^=")
    run("strip", whole, "-o", "app")
    stethos(*RECORD, "-g", "./app", 50)
    places = symbol_addresses(run, whole)
    caller = f"app+{places['main']:#x}"
    assert caller in stethos("report", "-g", "none").stdout
    result = stethos("annotate", "--stdio", caller)
    assert f"<{caller}>" in result.stdout and "no samples of its own" in result.stderr
    assert has_xor(stethos, f"app+{places['xors'] + 2:#x}")


def test_a_distributions_stripped_library_gets_its_package_and_server(stethos, tmp_path):
    if "ID=debian" not in open("/etc/os-release").read().split():
        pytest.skip("this is not Debian")
    (tmp_path / "noise").write_bytes(os.urandom(300000))
    said = stethos(*RECORD, "/usr/bin/xz", "noise").stderr
    assert "install liblzma5-dbgsym, or set DEBUGINFOD_URLS=https://debuginfod.debian.net" in said
