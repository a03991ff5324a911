"""Every view makes the same named frames of a stack."""

import json


def test_exports_show_a_nameless_run_of_the_kernel_as_flame_graphs_do(stethos, shared):
    path = shared / "corpus/perf-data/dwarf-sqlite-6.12.data"
    lines = stethos("collapse", path).stdout.splitlines()
    folded = {tuple(line.rsplit(" ", 1)[0].split(";")[1:]) for line in lines}
    export = json.loads(stethos("export", "--format", "speedscope", "-o", "-", path).stdout)
    names = [frame["name"] for frame in export["shared"]["frames"]]
    stacks = {
        tuple(names[frame] for frame in stack)
        for profile in export["profiles"]
        for stack in profile["samples"]
    }
    assert any("[kernel.kallsyms]" in stack for stack in stacks)
    assert stacks == folded
