"""top, on processes of our own. tests/guest/test_top_machine.py has the whole machine."""

import os
import re
import signal

import pytest

from support.marks import PARANOIA
from support.running import FAILURE
from support.runtimes import map_of

pytestmark = pytest.mark.sampled

# Spins in before() until SIGUSR1, and then in after().
PHASES = r"""
#include <signal.h>
static volatile int turned;
static volatile long sink;
static void turn(int number) { turned = 1; }
__attribute__((noinline)) void before(void) { while (!turned) sink++; }
__attribute__((noinline)) void after(void) { for (;;) sink--; }
int main(void) { signal(SIGUSR1, turn); before(); after(); }"""

# On each SIGUSR1, maps 1,500 new files as code.
MAPPER = r"""
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
static volatile int asked;
static void ask(int number) { asked = 1; }
__attribute__((noinline)) void idle(void) { while (!asked); }
int main(void) {
    signal(SIGUSR1, ask);
    for (int n = 0;; asked = 0) {
        idle();
        for (int i = 0; i < 1500; i++) {
            char name[16];
            sprintf(name, "code%d", n++);
            FILE *file = fopen(name, "w+");
            munmap(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0), 4096);
            fclose(file);
            unlink(name);
        }
    }
}"""

# Spins in code of its own making, at COMPILED.
COMPILED = 0x70000000
COMPILER = f"""
#include <sys/mman.h>
int main(void) {{
    char *code = mmap((void *){COMPILED}, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
#ifdef __aarch64__
    *(unsigned *)code = 0x14000000;
#else
    *(unsigned *)code = 0xfeeb;
#endif
    __builtin___clear_cache(code, code + 4);
    ((void (*)(void))code)();
}}"""


@pytest.fixture
def split(run, build):
    return run.start(build("known_split.c", "-O2", "-g"), 10**8)


def pictures(result):
    """For each, {symbol: (per cent, samples)}; the options must include -n."""
    row = r"^ +([\d.]+)% +(\d+) .*\] (\S+)$"
    return [
        {name: (float(share), int(count)) for share, count, name in re.findall(row, text, re.M)}
        for text in result.stdout.split("# stethos top:")[1:]
    ]


def share(text, name):
    found = re.search(rf"([\d.]+)% .*\] {name}$", text, re.M)
    return float(found[1]) if found else 0


def test_text_has_the_known_split_and_fades_by_an_eighth(stethos, split):
    result = stethos("top", "-p", split.pid, "-n", "-d", 0.2, "--iterations", 8, "-E", 1000)
    shown = pictures(result)
    assert len(shown) == 8
    assert shown[-1]["sixty"][0] == pytest.approx(60, abs=12)
    assert shown[-1]["thirty"][0] == pytest.approx(30, abs=12)
    seen = [int(n.replace(",", "")) for n in re.findall(r"Quality: ([\d,]+)", result.stdout)]
    expected = 0
    for earlier, now in zip([0, *seen], seen):
        expected = expected * 7 / 8 + now - earlier
    assert sum(count for _, count in shown[-1].values()) == pytest.approx(expected, abs=40)


def test_zero_keeps_only_new_samples(stethos, split):
    result = stethos("top", "-p", split.pid, "-nz", "-d", 0.2, "--iterations", 3, "-E", 1000)
    seen = int(re.findall(r"Quality: ([\d,]+)", result.stdout)[-1].replace(",", ""))
    assert sum(count for each in pictures(result) for _, count in each.values()) == seen


def test_kernel_or_user_code_can_be_left_out(stethos, run):
    copier = run.start("dd", "if=/dev/zero", "of=/dev/null", "bs=64")
    options = ["top", "-p", copier.pid, "-d", 0.3, "--iterations", 2]
    user = stethos(*options, "-K").stdout
    assert "[.]" in user and " 0% kernel" in user
    if os.geteuid() != 0 and PARANOIA > 1:
        pytest.skip("this user may not sample the kernel")
    kernel = stethos(*options, "-U")
    assert "[k]" in kernel.stdout and "[.]" not in kernel.stdout


def test_children_that_come_and_go_are_named(stethos, run, build):
    program = build("known_split.c", "-O2")
    shell = run.start("sh", "-c", f"while :; do {program} 10; done")
    options = ["-d", 0.4, "--iterations", 3, "-g", "--no-children", "-s", "comm,sym"]
    last = stethos("top", "-p", shell.pid, *options).stdout.split("# stethos top:")[-1]
    assert re.search(r"known_split\S* +\[\.\] sixty\n(.*\n){1,4}.*work", last)


def test_text_ends_with_its_target(stethos, run):
    sleeper = run.start("sleep", 1)
    assert "stethos top:" in stethos("top", "-p", sleeper.pid, "-d", 100).stdout


def test_the_picture_follows_the_program(terminal, run, build):
    program = run.start(build(PHASES, "-O1"))
    screen = terminal("top", "-p", program.pid, "-d", 0.1)
    screen.wait(lambda text: share(text, "before") > 80)
    frozen = screen.press("f", until="frozen")
    program.send_signal(signal.SIGUSR1)
    assert screen.press("H", "H", until="frozen") == frozen
    screen.press("f", until=lambda text: share(text, "after") > share(text, "before") > 0)
    screen.press("z", until=lambda text: share(text, "after") and "before" not in text)
    program.end()
    screen.wait("the target has ended")
    assert screen.leave("q") == 0


def test_graphs_and_annotations_stay_open_as_they_change(terminal, split):
    def changes(screen, pattern):
        first = re.search(pattern, screen.wait(pattern))[0]
        return screen.wait(lambda text: re.search(pattern, text)[0] != first)

    screen = terminal("top", "-g", "-p", split.pid, "-d", 0.1)
    screen.wait(r"\] ten")
    screen.press("/", "work", "Enter", "+", until="% thirty")
    assert "% thirty" in changes(screen, r"Samples: \d+")
    screen.press("g", *["Down"] * 7, "Enter", until="samples: sixty")
    assert "thirty" not in changes(screen, r"\d+ samples: sixty")
    screen.press("a", until="imul")
    assert "│ sixty" in changes(screen, r"Samples: \d+")
    assert screen.leave("C-c") == 0


def test_compiled_code_is_named_as_its_map_grows(terminal, run, build):
    program = run.start(build(COMPILER))
    screen = terminal("top", "-p", program.pid, "-d", 0.1)
    screen.wait(rf"\] 0x0*{COMPILED:x}")
    try:
        for name in ("interpreted", "optimised"):
            with map_of(program.pid).open("a") as names:
                names.write(f"{COMPILED:x} 10 {name}\n")
            screen.wait(lambda text: share(text, name) > 50)
    finally:
        map_of(program.pid).unlink()


def test_a_view_is_closed_when_forgetting_is_overdue(terminal, run, build):
    program, sleeper = run.start(build(MAPPER, "-O1")), run.start("sleep", 1000)
    screen = terminal("top", "-p", f"{sleeper.pid},{program.pid}", "-d", 0.1)
    screen.wait(r"\] idle")
    sleeper.end()
    screen.press("i", until="Quality")
    program.send_signal(signal.SIGUSR1)
    screen.wait(lambda text: "Quality" not in text and "] idle" in text)
    assert screen.leave("q") == 0


def test_mistakes_are_named(stethos):
    for options, said in (
        (["ls"], "name it with -p"),
        (["-d", "0"], "0.1 to 3600"),
        (["-s", "sybmol"], "symbol"),
        (["-s", "mispredict"], "stethos record"),
        (["-K", "-U"], "exclude each other"),
        (["--tui", "-E", 3], "does not go with -E"),
    ):
        assert said in stethos("top", "-p", 2**22 - 1, *options, status=FAILURE).stderr
    assert str(2**22 - 1) in stethos("top", "-p", 2**22 - 1, status=FAILURE).stderr
