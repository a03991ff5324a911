"""Reading what probes report."""

import os
import re
from pathlib import Path

import pytest

UPROBES = Path("/sys/kernel/tracing/uprobe_events")

# For workloads/tiny_module.c.
MODULE_FLAGS = "-c -g -O2 -mcmodel=kernel -mno-red-zone -fno-pic -fno-asynchronous-unwind-tables"
MODULE_FLAGS += " -pg -mfentry -mrecord-mcount"  # the kernel probes only what ftrace could
LOADER = """
    #include <fcntl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char **argv) { return syscall(SYS_finit_module, open(argv[1], 0), "", 3); }
"""


def need_uprobes(stethos):
    """Skips the test unless it can add uprobes. Listing them mounts tracefs if need be."""
    if os.geteuid() != 0:
        pytest.skip("probes need root")
    stethos("probe", "-l", "nothing", status=None)
    if not UPROBES.exists():
        pytest.skip("this kernel has no uprobes")


def hits(script):
    """The text of `script` as a list of (event without its group, {field: value})."""
    found = []
    for name, rest in re.findall(r"\w+:(\w+): \([^)]*\)(.*)", script):
        fields = re.findall(r'(\w+)=("[^"]*"|\S+)', rest)
        found.append((name, {k: v[1:-1] if v[0] == '"' else int(v, 0) for k, v in fields}))
    return found


def probes_on(program):
    """The lines of uprobe_events that are about a program."""
    return [line for line in UPROBES.read_text().splitlines() if f" {program}:" in line]


def awk_pairs(start, end):
    """The usual pipeline from `perf script` to lines of TIME LATENCY, pairing by thread."""
    return (
        "grep -v '#' | awk '{ gsub(/:/, \"\") } "
        f"$5 ~ /{start}/ {{ ts[$1, $2] = $4 }} $5 ~ /{end}/ {{ if (l = ts[$1, $2]) "
        '{ printf "%.f %.f\\n", $4 * 1000000, ($4 - l) * 1000000; ts[$1, $2] = 0 } }\''
    )
