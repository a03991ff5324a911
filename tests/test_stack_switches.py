"""Stacks that lead to other stacks, and coroutines."""

import platform
import shutil

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.profiles import quality, share
from support.stacks import callers, having, stacks_of, whole_share

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds x86 code")


def whole_ways_to_c(stethos):
    """The copier learns of a link from the first walk that meets it, so the first few are cut."""
    stacks = having(stacks_of(stethos), "c")
    assert whole_share(stacks) > 40
    return {way for way in callers(stacks, "c") if way[0] != "[truncated]"}


@needs_root
@pytest.mark.parametrize("how", ["heap-handler", "local-handler"])
@pytest.mark.sampled
def test_a_handler_on_its_own_stack(stethos, build, how):
    stethos("record", "-g", "-F", 1000, build("switches.c", "-O2"), how, 400)
    for way in whole_ways_to_c(stethos):
        assert way[3:6] == ("main", "on_stack", "interrupted") and way[-3:] == ("handler", "a", "b")


def test_without_privileges_the_other_stack_is_named_as_the_cause(unprivileged, build):
    said = unprivileged("record", "-g", build("switches.c", "-O2"), "heap-handler", 60).stderr
    assert "on another stack" in said and "as root" in said and "unwind-tables" not in said


@needs_root
def test_split_stacks(stethos, build):
    program = build("switches.c", "-O2", "-fsplit-stack", "-fuse-ld=gold")
    stethos("record", "-g", "-F", 500, program, "segments", 400)
    [way] = whole_ways_to_c(stethos)
    assert way.count("recurse") == 12 and way.count("__morestack") > 2 and "main" in way


@pytest.fixture(scope="module", params=["/usr/bin/go", "go1.26"])
def cgo(request, runners, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    directory = tmp_path_factory.mktemp("cgo")
    with runners("any", directory) as run:
        words = ["build", "-o", "cgo", WORKLOADS / "cgo/main.go"]
        run(request.param, *words, env={"CGO_ENABLED": 1, "CC": "gcc"}, timeout=300)
    return directory / "cgo"


@needs_root
@pytest.mark.sampled
def test_c_that_go_calls(stethos, cgo):
    stethos("record", "-g", cgo, 500)
    stacks = having(stacks_of(stethos), "c_inner")
    whole = having(stacks, "main.main")
    assert whole.total() > 0.4 * stacks.total()
    assert share(whole, "main.viaFirst") == pytest.approx(75, abs=8)
    for way in callers(whole, "c_inner"):
        names = [name.removesuffix(".abi0") for name in way]
        assert names[:3] == ["runtime.goexit", "runtime.main", "main.main"]
        assert names[4:] == [
            "main._Cfunc_c_outer",
            "runtime.cgocall",
            "runtime.asmcgocall",
            "c_outer",
        ]


@needs_root
def test_small_stacks_in_a_large_block_are_not_taken_for_deep_ones(stethos, build):
    stethos("record", "-g", build("switches.c", "-O2"), "block", 200)
    assert callers(stacks_of(stethos), "c") == {("__start_context", "coroutine", "a", "b")}
    assert "skipped_deep_samples" not in quality(stethos)


@pytest.mark.parametrize("how, root", [("null", ()), ("planted", ("never_reached",))])
def test_a_coroutine_made_by_hand(unprivileged, build, how, root):
    unprivileged("record", "-g", build("switches.c", "-O2"), how, 60)
    assert callers(stacks_of(unprivileged), "c") == {(*root, "bare", "a", "b")}


@pytest.mark.parametrize(
    "library, root",
    [("boost", "make_fcontext"), ("pcl", "__start_context"), ("st", "st_thread_create")],
)
def test_a_librarys_coroutine_is_whole_at_its_own_start(stethos, build, library, root):
    stethos(
        "record", "-g", build("fibers.cc", "-O2", "-lboost_context", "-lpcl", "-lst"), library, 60
    )
    [way] = callers(stacks_of(stethos), "c")
    assert way[0] == root and way[-2:] == ("a", "b")
