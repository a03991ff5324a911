"""Judging stacks by the names in them, and waiting by what the workload says of itself."""

import collections


from support.profiles import folded, sampled

ENTRY_POINTS = {
    "_start",
    "_dl_start_user",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "thread_start",
}
PHASES = ["spins", "sleeps", "waits_for_mutex", "waits_for_pipe"]  # of known_waits.c


def stacks_of(stethos, *options):
    """{(thread, root, ..., leaf): weight}, of real native frames."""
    return folded(stethos("collapse", "--no-inline", "--frames", "native", *options).stdout)


def having(stacks, *frames):
    return collections.Counter({s: w for s, w in stacks.items() if set(frames) <= set(s)})


def whole_share(stacks):
    """The percentage of the sampled weight whose stack starts at a thread's entry point."""
    stacks = sampled(stacks)
    return 100 * sum(w for stack, w in stacks.items() if stack[1] in ENTRY_POINTS) / stacks.total()


def callers(stacks, function):
    """The distinct ways from a root to a function, without the thread's name."""
    return {stack[1 : stack.index(function)] for stack in having(stacks, function)}


def truth_of(result):
    """What known_waits.c printed."""
    return {name: int(value) for name, value in map(str.split, result.stdout.splitlines())}
