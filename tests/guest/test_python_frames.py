"""CPython's frames under other kernels' verifiers, and on Arm."""

from support import WORKLOADS
from support.profiles import folded


def ways_to_burn(guest, **options):
    """Each is a thread's Python functions, by the last parts of their names."""
    script = guest.put(WORKLOADS / "known_python.py")
    record = f"stethos record -g -e cpu-clock -F 200 /usr/bin/python3 {script} 0.5"
    result = guest(f"{record} callback threads deep fork && stethos collapse", **options)
    wanted = {"callback", "key", "left", "right", "deep", "descend", "fork", "child", "burn"}
    stacks = ([name.split(".")[-1] for name in stack] for stack in folded(result.stdout))
    ways = ([name for name in stack if name in wanted] for stack in stacks if "burn" in stack)
    return {tuple(way[: way.index("burn")]) for way in ways}


WAYS = {
    ("callback", "key"),
    ("left",),
    ("right",),
    ("deep", *["descend"] * 1000),
    ("fork", "child"),
}


def test_python_frames_are_read_at_the_sample(guest):
    assert ways_to_burn(guest) == WAYS


def test_python_frames_are_read_without_privileges(arm_guest):
    assert ways_to_burn(arm_guest, unprivileged=True) >= {("callback", "key"), ("fork", "child")}
