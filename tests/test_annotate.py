"""annotate, against perf's counts, addr2line's lines and objdump's instructions."""

import collections
import json
import os
import re
import shutil
import types
from pathlib import Path

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.running import FAILURE

ROW = re.compile(r"^ +([\d.]+) :\s+([0-9a-f]+):\s+(.*)$", re.M)
SPIN = "for (volatile long i = 0; i < 12000000; i++)"

# Behind a jump: instructions newer than the disassembler, and then a byte that is none at all.
STRANGE = r"""
#include <stdio.h>
__attribute__((noinline)) void strange(void) {
    asm volatile("jmp 1f; kmovd %%k0, %%eax; vpternlogd $1, 64(%%rax,%%rbx), %%ymm17, %%ymm18;"
                 "vpdpbusd 0x1234(%%rip), %%zmm1, %%zmm2; gf2p8affineqb $3, (%%rsp), %%xmm9;"
                 "serialize; vpcmpneqb (%%rdi), %%ymm16, %%k1; rdpkru; .byte 0x06; 1:" ::: "eax");
    SPIN;
    puts("done");
}
int main() { strange(); }
""".replace(
    "SPIN", SPIN
)

OVERLOADS = f"""
#define REAL __attribute__((noinline))
namespace geo {{
REAL void area(int) {{ {SPIN}; }}
REAL void area(double) {{ {SPIN} i = i + 0; }}
REAL void length() {{ {SPIN} i = i | 0; }}
}}
int main() {{ geo::area(1); geo::area(1.0); geo::length(); }}
"""


def functions(stethos, *words):
    return json.loads(stethos("annotate", "--json", *words).stdout)["functions"]


def counts(text):
    return {int(address, 16): int(count) for count, address, _ in ROW.findall(text) if int(count)}


def objdump(run, program, name):
    text = run("objdump", "--no-show-raw-insn", f"--disassemble={name}", program).stdout
    return {int(at, 16): rest for at, rest in re.findall(r"^ +([0-9a-f]+):\t(.*)$", text, re.M)}


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    """perf's recording of inlines.c."""
    program = build("inlines.c", "-O2", "-g")
    directory = tmp_path_factory.mktemp("annotate")
    with runners("perf", directory) as perf:
        perf("record", "-e", "cpu-clock", program, 150)
    return types.SimpleNamespace(program=program, input=("-i", directory / "perf.data"))


@pytest.fixture
def moved(stethos, run, tmp_path):
    """Records a program built from old/lib/work.c, which is then moved to new/lib/work.c."""
    (tmp_path / "old/lib").mkdir(parents=True)
    shutil.copy(WORKLOADS / "inlines.c", tmp_path / "old/lib/work.c")
    run("gcc", "-O2", "-g", tmp_path / "old/lib/work.c", "-o", "work")
    stethos("record", "./work", 40)
    (tmp_path / "old").rename(tmp_path / "new")
    return tmp_path / "new/lib/work.c"


def test_counts_of_addresses_are_perfs(stethos, perf, recorded):
    words = ("annotate", *recorded.input, "--stdio", "-n", "c")
    ours = counts(stethos(*words).stdout)
    assert sum(ours.values()) > 100
    assert ours == counts(perf(*words).stdout)


def test_lines_are_addr2lines_and_everything_adds_up(stethos, run, recorded):
    (function,) = functions(stethos, *recorded.input, "-s", "c")
    instructions = function["instructions"]
    places = run("addr2line", "-e", recorded.program, *(each["address"] for each in instructions))
    assert [f"{each['file']}:{each['line']}" for each in instructions] == [
        line.split()[0] for line in places.stdout.splitlines()
    ]
    by_line = collections.Counter()
    for each in instructions:
        by_line[each["line"]] += each["samples"]
    assert by_line == {each["line"]: each["samples"] for each in function["lines"]}
    assert sum(by_line.values()) == function["samples"]
    assert sum(each["percent"] for each in instructions) == pytest.approx(100)
    source = (WORKLOADS / "inlines.c").read_text().splitlines()
    assert all(each["text"] == source[each["line"] - 1] for each in function["lines"])
    assert {each["inlined"] for each in function["lines"]} == {None, "churn", "stir"}


def test_all_functions_have_the_samples_that_report_gives_them(stethos, recorded):
    report = stethos("report", *recorded.input, "-q", "-F", "sample,sym", "-d", "inlines").stdout
    listed = functions(stethos, *recorded.input, "-d", "inlines")
    assert {each["symbol"]: each["samples"] for each in listed} == {
        name: int(count) for count, name in re.findall(r"(\d+) +\[\.\] (\S+)", report)
    }
    assert [
        each["symbol"] for each in functions(stethos, *recorded.input, "--percent-limit=50")
    ] == ["c"]


def test_the_layouts(stethos, recorded):
    def annotate(*words):
        return stethos("annotate", *recorded.input, *words, "c").stdout

    mixed = annotate("--source")
    assert "stir() inlined from inlines.c:\n" in mixed and "sink += i;" in mixed
    assert re.search(r"\(%rip\), %e\w+ +# \w+ <sink>", mixed)
    assert re.search(r"jne +\w+ <c\+0x\w+>", mixed)
    assert "sink += i;" not in annotate("--no-source")
    assert "dword ptr [rip" in annotate("-M", "intel")
    assert re.search(r":   c3 +ret", annotate("--asm-raw"))
    assert str(WORKLOADS / "inlines.c") in annotate("-P")
    summary = re.findall(r"^ +([\d.]+) inlines.c:(\d+)$", annotate("-l"), re.M)
    alone = annotate("--source-only")
    assert not ROW.search(alone)
    assert summary and set(summary) <= set(re.findall(r"^ +([\d.]+) : (\d+)", alone, re.M))
    (function,) = functions(stethos, *recorded.input, "c")
    overall = sum(float(row[0]) for row in ROW.findall(annotate("--percent-type=global-period")))
    assert overall == pytest.approx(function["percent"], abs=0.1)
    assert sum(counts(annotate("--show-total-period")).values()) == function["period"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the instructions are x86-64's")
@pytest.mark.parametrize("flag, callee", [("-fplt", "puts@plt"), ("-fno-plt", "puts@got")])
def test_unknown_instructions_keep_the_rest_in_step(stethos, run, build, flag, callee):
    program = build(STRANGE, "-O1", flag)
    stethos("record", program)
    (function,) = functions(stethos, "strange")
    instructions = {int(each["address"], 16): each for each in function["instructions"]}
    theirs = objdump(run, program, "strange")
    assert list(instructions) == list(theirs)
    assert "06" in [each["bytes"] for each in instructions.values() if each["mnemonic"] == ".byte"]
    assert [each["callee"] for each in instructions.values() if "callee" in each] == [callee]
    for address, text in theirs.items():
        if jump := re.match(r"j\w+ +(\w+)", text):
            assert instructions[address]["target"] == f"0x{jump[1]}"
    assert "-g" in stethos("annotate", "--source-only", "strange", status=1).stderr


def test_moved_sources_are_named_and_found(stethos, moved, tmp_path):
    missing = stethos("annotate", "c")
    assert f"source not found: {tmp_path}/old/lib/work.c" in missing.stderr
    assert "work.c (not found)" in missing.stdout and "work.c:13" in missing.stdout
    for words in (
        ["--source-dir", "new"],
        ["--source-dir", "new/lib"],
        ["--prefix-map", f"{tmp_path}/old=new"],
        ["--prefix", "new", "--prefix-strip", len(tmp_path.parts)],
    ):
        found = stethos("annotate", "c", *words)
        assert "sink += i;" in found.stdout and "work.c" not in found.stderr
    os.utime(moved, (0, moved.stat().st_mtime + 100))
    newer = stethos("annotate", "c", "--source-dir", "new")
    assert "new/lib/work.c is newer than work" in newer.stderr
    assert "(changed since the build)" in newer.stdout


def test_sources_as_editors_save_them(stethos, moved):
    def texts():
        (function,) = functions(stethos, "c", "--source-dir", "new")
        return [each["text"] for each in function["lines"]]

    clean, original = texts(), moved.read_bytes()
    for ending in (b"\r\n", b"\r"):
        moved.write_bytes(b"\xef\xbb\xbf" + original.replace(b"\n", ending))
        assert texts() == clean
    moved.write_bytes(original.replace(b"sink += i;", b"\x1b[2J\xff\0;"))
    assert r"\x1b[2J\xff ;" in stethos("annotate", "c", "--source-dir", "new").stdout
    moved.write_bytes(original.decode().encode("utf-16"))
    assert "UTF-16" in stethos("annotate", "c", "--source-dir", "new").stderr
    moved.write_bytes(b"// too short")
    assert set(texts()) == {None}
    moved.unlink()
    os.mkfifo(moved)
    assert set(texts()) == {None}


def test_lines_outlive_their_binary(stethos, moved, tmp_path):
    stethos("record", "-N", "./work", 40)
    (tmp_path / "work").unlink()
    shutil.rmtree(stethos.home / ".cache")
    result = stethos("annotate", "c", "--source-dir", "new")
    assert "cannot disassemble" in result.stderr and "--symfs" in result.stderr
    assert re.search(r"[\d.]+ : 1[349] +\S", result.stdout)
    assert "--symfs" in stethos("annotate", "c", "--no-source", status=1).stderr


@needs_root
def test_the_kernels_code_and_lines_come_from_vmlinux(stethos, run, tmp_path):
    """This vmlinux has the running kernel's build id, and one function where a hot one is."""
    work = ("dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=30000")
    stethos("operf", *work)
    words = ("-i", "oprofile_data/samples/current/perf.data")
    identity = re.search(r"(\w{40}) \[kernel", stethos("buildid-list", *words).stdout)
    listed = re.search(r"^(\w+) T _text$", Path("/proc/kallsyms").read_text(), re.M)
    if not identity or not listed or os.uname().machine != "x86_64":
        pytest.skip("this kernel has no build id or no _text, or is not for x86-64")
    hottest = functions(stethos, *words, "-d", "[kernel.kallsyms]")[0]
    (tmp_path / "hot.s").write_text(
        f""".globl _text; _text: .skip {int(hottest["address"], 16) - int(listed[1], 16)}
        .type hot, @function; hot:
        .rept 4096; nop; .endr; .size hot, . - hot\n"""
    )
    linking = f"-Wl,--build-id=0x{identity[1]},-Ttext=0x1000000,-e,_text"
    run("gcc", "-g", "-nostdlib", "-static", linking, "hot.s", "-o", "vmlinux")

    (function,) = functions(stethos, *words, "-k", "vmlinux", "hot")
    assert function["code_from"] == "vmlinux" and function["samples"] >= hottest["samples"]
    assert {each["mnemonic"] for each in function["instructions"]} == {"nop"}
    assert [each["line"] for each in function["lines"]] == [3]
    assert "nop" in stethos("annotate", *words, "-k", "vmlinux", "hot").stdout
    stethos("operf", "--vmlinux", "vmlinux", *work)
    assert re.search(r"hot.s:3 +(vmlinux +)?hot$", stethos("opreport", "-g").stdout, re.M)


def test_unknown_and_ambiguous_names_list_candidates(stethos, build, recorded):
    assert re.search(
        r"inlined.*\n.* c@0x", stethos("annotate", *recorded.input, "stir", status=1).stderr
    )
    stethos("record", build(OVERLOADS, "-O1", language="c++"))
    said = stethos("annotate", "geo::area", status=1).stderr
    candidates = re.findall(r"geo::area@0x\w+", said)
    assert "several" in said and len(candidates) == 2
    for candidate in candidates:
        assert [each["address"] for each in functions(stethos, candidate)] == [
            candidate.split("@")[1]
        ]
    assert len(functions(stethos, "_ZN3geo4areaEi")) == 1
    assert [each["symbol"] for each in functions(stethos, "length")] == ["geo::length"]
    assert "geo::length@" in stethos("annotate", "leng", status=1).stderr
    assert "Did you mean 'geo::length'" in stethos("annotate", "geo::lenght", status=1).stderr


@pytest.mark.parametrize(
    "words, said",
    [
        (["a", "b"], "one function"),
        (["-M", "arm"], "att or intel"),
        (["--source-dir", "nowhere"], "nowhere"),
        (["--prefix-map", "old"], "OLD=NEW"),
        (["--data-type"], "data types"),
        (["-d", "nothing.so"], "passes the filters"),
    ],
)
def test_mistakes_are_named(stethos, recorded, words, said):
    assert said in stethos("annotate", *recorded.input, *words, status=FAILURE).stderr
