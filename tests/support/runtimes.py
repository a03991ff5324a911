"""Programs that compile code as they run, and the files that they leave in /tmp."""

import collections
import platform
import shutil
from pathlib import Path

import pytest

from support.profiles import folded


def runtime(name):
    """The path of a runtime. The test is skipped without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def tiny_jit(build, script):
    """The command that has workloads/tiny_jit.c follow `script`."""
    if platform.machine() != "x86_64":
        pytest.skip("the test's compiled code is for x86-64")
    return [build("tiny_jit.c", "-O2", "-fno-omit-frame-pointer"), *script.split()]


def map_of(pid):
    return Path(f"/tmp/perf-{int(pid)}.map")


def remove_files_of(stethos, *arguments):
    """Removes the maps and jitdumps of a recording's processes, and returns how many there were."""
    pids = {int(pid) for pid in stethos("script", "-G", "-F", "pid", *arguments).stdout.split()}
    paths = [map_of(pid) for pid in pids]
    paths += [Path(top, f"jit-{pid}.dump") for pid in pids for top in ("/tmp", stethos.directory)]
    found = [path for path in paths if path.exists()]
    for path in found:
        path.unlink()
    return len(found)


def stacks(stethos, *arguments):
    """Each stack, as a tuple from the outermost frame in, with its share in per cent."""
    weights = collections.Counter()
    for stack, weight in folded(stethos("collapse", *arguments).stdout).items():
        weights[stack[1:]] += weight
    return {stack: 100 * weight / sum(weights.values()) for stack, weight in weights.items()}


def share(stacks, *parts):
    """Of the stacks whose frames hold these texts in this order."""

    def has(stack):
        frames = iter(stack)
        return all(any(part in frame for frame in frames) for part in parts)

    return sum(weight for stack, weight in stacks.items() if has(stack))
