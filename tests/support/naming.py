"""Holding the names in a recording against addr2line's, and programs to do it with."""

import itertools
import re
import shutil
from pathlib import Path

import pytest

from support import WORKLOADS
from support.profiles import samples

# perf's quickest way to a recording that has build ids and leaves nothing in ~/.debug.
PERF_RECORD = ["record", "-N", "--no-bpf-event", "--call-graph", "dwarf", "-e", "cpu-clock"]
# The calls in inlines.c, innermost first, and those of them that are real.
CALLS = ("stir", "churn", "c", "relay", "b", "a", "main")
REAL_CALLS = ("c", "b", "a", "main")
OTHER_BUILD = "int main() { for (volatile int i = 0; i < 10000000; i++) {} }"


def compile_here(run, *flags, compiler="gcc", name="app", source="inlines.c"):
    """For a build whose other files matter: it leaves them in the test's directory."""
    run(compiler, "-O2", "-g", WORKLOADS / source, "-o", name, *flags)
    return run.directory / name


def own_copy(build, directory, *flags):
    return Path(shutil.copy(build("inlines.c", "-O2", "-g", *flags), directory / "app"))


def stacks_in(stethos, dso, *options, **how):
    """For each sample, its frames in one binary; and the warnings."""
    text = stethos("script", "--json", "-F", "+srcline", *options, **how)
    every = samples(lambda *_: text)
    return [
        [frame for frame in sample["stack"] if Path(frame.get("dso") or "").name == dso]
        for sample in every
    ], warnings(text.stderr)


def chains(stacks):
    """The distinct sequences of functions, without the program's start-up code."""
    return {
        tuple(each["symbol"] for each in stack if each["symbol"] != "_start") for stack in stacks
    }


def symbol_addresses(run, binary):
    listed = re.findall(r"^(\w+) [tTwW] (\S+)$", run("nm", binary).stdout, flags=re.M)
    return {name: int(address, 16) for address, name in listed}


def sources_by_address(stacks, anchor, anchor_address):
    """{link address: [(function, line), ...]}, placed by a function whose address is known."""
    known = next(
        each
        for stack in stacks
        for each in stack
        if each["symbol"] == anchor and "inlined" not in each
    )
    bias = int(known["ip"], 16) - known["offset"] - anchor_address
    found = {}
    for frames in stacks:
        steps = []
        for frame in frames:
            steps.append((frame["symbol"], frame.get("line", 0)))
            if "inlined" not in frame:
                found[int(frame["ip"], 16) - bias], steps = steps, []
    return found


def addr2line(run, binary, addresses, tool):
    """The same, by the oracle. GNU's is right only about gcc's C; LLVM's is used for the rest."""
    text = run(tool, "-afie", binary, input="".join(f"{each:#x}\n" for each in addresses)).stdout
    said = {}
    for entry in re.split(r"^0x", text, flags=re.M)[1:]:
        address, *lines = entry.splitlines()
        numbers = [re.search(r":(\d*)", place)[1] for place in lines[1::2]]
        said[int(address, 16)] = list(zip(lines[::2], (int(each or 0) for each in numbers)))
    return said


def assert_as_addr2line(run, stacks, reference, anchor="main", tool="llvm-addr2line"):
    """The real function's name is left out: it is the symbol table's, which knows of clones."""
    ours = sources_by_address(stacks, anchor, symbol_addresses(run, reference)[anchor])
    theirs = addr2line(run, reference, ours, tool)
    for steps in itertools.chain(ours.values(), theirs.values()):
        steps[-1] = steps[-1][1]
    assert max(map(len, ours.values())) > 1 and ours == theirs
    return ours


def assert_whole_detail(stethos, run, reference, *options, dso="app", **how):
    """For a recording of inlines.c: every call is there, with its line, and nothing is said."""
    stacks, said = stacks_in(stethos, dso, *options, **how)
    assert any(chain[: len(CALLS)] == CALLS for chain in chains(stacks)) and said == []
    files = {each["file"] for stack in stacks for each in stack if each["symbol"] in CALLS}
    assert files == {str(WORKLOADS / "inlines.c")}
    assert_as_addr2line(run, stacks, reference)


def build_id(run, binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]


def strip_to(run, program, debug, link=False):
    """Moves a program's symbols and debug data to another file."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)


def warnings(stderr):
    """Without the quality line, which only adds up their effects."""
    return re.findall(r"^stethos: warning: (?![\d,]+ samples)(.*)", stderr, flags=re.M)


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def record(stethos, *command):
    """Returns its warnings about names. The cache is left out, so that it hides nothing."""
    said = warnings(stethos("record", "-N", "-g", "--all-user", *command).stderr)
    return [each for each in said if "buffers" not in each]
