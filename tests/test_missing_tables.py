"""Stacks through code whose unwind tables are missing, wrong or unusual."""

import os
import platform
import struct
import sys

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.profiles import quality
from support.stacks import callers, having, stacks_of, whole_share
from support.tables import hide_tables, judge, parse_stacks, strip_all

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds x86 code")
NO_TABLES = ["-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


@pytest.mark.sampled
@pytest.mark.parametrize("link", [[], ["-static"]], ids=["dynamic", "static"])
def test_musl(stethos, run, link):
    run("musl-gcc", "-O2", *link, WORKLOADS / "libc_calls.c", "-o", "calls")
    stethos("record", "-g", "-e", "cpu-clock:u", "./calls", 150)
    stacks = stacks_of(stethos)
    assert all(having(stacks, "work", name) for name in ("main", "worker", "sorts", "formats"))
    assert having(stacks, "copies", "memcpy")
    assert {way[-2:] for way in callers(stacks, "copies")} <= {("main", "work"), ("worker", "work")}
    assert having(stacks, "work").total() > 0.97 * stacks.total()
    said = quality(stethos)
    assert said["truncated_percent"] < 2 and said["inferred_percent"] > 95
    assert "% inferred" in stethos("report", "--stdio").stdout


@pytest.mark.parametrize(
    "flags", [[], ["-O0"], ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]]
)
def test_a_program_built_without_tables(stethos, build, flags):
    stethos("record", "-g", "-F", 1000, build("spin.c", *NO_TABLES, *flags), "signal", 60)
    [way] = callers(stacks_of(stethos), "c")
    assert way[0] == "_start" and way[-3:] == ("handler", "a", "b")
    assert {"main", "interrupted"} < set(way)


@pytest.mark.sampled
def test_inferred_stacks_are_those_that_the_tables_give(stethos, perf, tmp_path):
    command = [sys.executable, WORKLOADS / "interpreter.py", 3]
    perf("record", "-N", "-e", "cpu-clock:u", "--call-graph", "dwarf,16384", *command)
    script = ["script", "-F", "ip,dso", "--no-inline"]
    true = parse_stacks(stethos(*script).stdout)
    strip_all(true, tmp_path / "bare")
    assert quality(stethos, "--symfs", "bare")["inferred_percent"] > 95
    wrong, short = judge(true, parse_stacks(stethos(*script, "--symfs", "bare").stdout))
    assert len(true) > 200 and wrong < 1 and short < 5


# Each spins for as long as its argument says. The first four have no tables.
ASSEMBLY = {
    "pushes": "push %rbx; push %rbp; sub $200, %rsp; SPIN; add $200, %rsp; pop %rbp; pop %rbx",
    "aligns_by_register": "mov %rsp, %r11; sub $99, %rsp; and $-64, %rsp; SPIN; mov %r11, %rsp",
    "aligns_by_slot": """mov %rsp, %rax; sub $99, %rsp; and $-64, %rsp; mov %rax, 8(%rsp)
        xor %eax, %eax; SPIN; mov 8(%rsp), %rsp""",
    "calls_within": "mov %rsp, %rcx; and $-32, %rsp; call 2f; mov %rcx, %rsp; ret; 2: SPIN",
    "wrong_tables": ".cfi_startproc; push $0; push $0; SPIN; add $16, %rsp; ret; .cfi_endproc",
    # Its frame ends at *(rsp - 8) + 8. The stack pointer is at the very start of a page.
    "red_zone": """.cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax
        sub $256, %rsp; and $-4096, %rsp; mov %rax, -8(%rsp)
        .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 0x08; xor %eax, %eax
        SPIN; mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc""",
}


def calling(body, how="kernel"):
    """A program in which main() calls caller(), which calls the assembly as `how`."""
    text = body.replace("SPIN", "1: imul %rdx, %rdx; dec %rdi; jnz 1b").replace("\n", ";")
    return f"""
        asm(".text; .type kernel, @function; kernel: {text}; ret; .size kernel, . - kernel");
        void kernel(long), (*volatile pointer)(long) = kernel;
        volatile int sink;
        __attribute__((noipa)) void caller(void) {{ {how}(4000000); sink++; }}
        int main(void) {{ for (int i = 0; i < 10; i++) caller(); }}"""


@pytest.mark.parametrize("kind", ASSEMBLY)
@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
@pytest.mark.sampled
def test_hand_written_assembly(request, build, user, kind):
    stethos = request.getfixturevalue(user)
    stethos("record", "-g", build(calling(ASSEMBLY[kind]), "-O2"))
    [way] = callers(stacks_of(stethos), "kernel")
    assert way[0] == "_start" and way[-2:] == ("main", "caller")
    has_tables = kind == "red_zone" and user == "stethos" and os.geteuid() == 0
    assert (quality(stethos).get("inferred_percent", 0) < 10) == has_tables


def test_the_red_zone_in_perfs_files(stethos, perf, build):
    perf("record", "--call-graph", "dwarf", build(calling(ASSEMBLY["red_zone"]), "-O2"))
    assert whole_share(having(stacks_of(stethos), "kernel")) == 100


def test_advice_names_the_cause_and_the_file(unprivileged, build):
    def advice(body, name):
        program = build(calling(body, "pointer"), "-O2", name=name)
        return unprivileged("record", "-g", program).stderr

    said = advice(ASSEMBLY["red_zone"], "below")
    assert "Truncated: below keeps its frame's address below the stack pointer: as root" in said
    twice = "not %rsp; not %rsp"  # which no inference sees through
    said = advice(f"{twice}; push %rbp; mov $1, %ebp; SPIN; pop %rbp; {twice}", "opaque")
    assert "Truncated: mostly in opaque, in code that has no unwind tables" in said


def test_advice_names_a_file_that_is_gone(stethos, perf, build, tmp_path):
    hide_tables(build("spin.c", "-O2"), tmp_path / "gone")
    perf("record", "-N", "--call-graph", "dwarf", "./gone", "plain", 30)
    (tmp_path / "gone").unlink()
    assert "mostly in gone, which was not found" in stethos("report", "--stdio").stdout


@pytest.mark.parametrize(
    "link", [["-Wl,--no-eh-frame-hdr"], ["-static"]], ids=["dynamic", "static"]
)
@pytest.mark.sampled
def test_a_terminator_amid_the_tables(stethos, run, build, tmp_path, link):
    """As BOLT leaves one. Here it takes the place of the first function's entry."""
    program = build("spin.c", "-O2", *link)
    run("objcopy", "-O", "binary", "--only-section=.eh_frame", program, "section")
    data, section = bytearray(program.read_bytes()), (tmp_path / "section").read_bytes()
    entry = data.index(section) + 4 + struct.unpack_from("I", section)[0]
    size = 4 + struct.unpack_from("I", data, entry)[0]
    data[entry : entry + size] = bytes(size)
    (tmp_path / "holed").write_bytes(data)
    (tmp_path / "holed").chmod(0o755)
    stethos("record", "-g", "./holed", "plain", 60)
    [way] = callers(stacks_of(stethos), "c")
    assert way[0] == "_start" and quality(stethos).get("inferred_percent", 0) < 5


@needs_root
@pytest.mark.sampled
def test_new_threads_are_whole_from_their_first_instruction(stethos, build):
    source = """#include <pthread.h>
        void *nothing(void *given) { return given; }
        int main() {
            pthread_t thread;
            for (int i = 0; i < 3000; i++)
                pthread_create(&thread, 0, nothing, 0), pthread_join(thread, 0);
        }"""
    stethos("record", "-g", "-F", 20000, build(source, "-O2"))
    stacks = having(stacks_of(stethos), "ret_from_fork")
    assert stacks and whole_share(stacks) > 95
