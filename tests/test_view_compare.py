"""The page's comparison of two builds, of which only `grows` does more work."""

import os
import re
import subprocess

import pytest

from support.pages import Page
from support.profiles import report

pytestmark = pytest.mark.xdist_group("browser")

# The threads "steady" and "other" spin for fixed CPU times, and so does the main one.
SERVICE = r"""#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>
__attribute__((noipa)) long used(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
__attribute__((noipa)) void *same(void *unused) {
    pthread_setname_np(pthread_self(), "steady");
    while (used() < 60)
        for (volatile int turn = 0; turn < 200000; turn++) continue;
    return 0;
}
__attribute__((noipa)) void grows(void) {
    MORE;
    while (used() < TIME)
        for (volatile int step = 0; step < 200000; step++) continue;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, same, 0);
    grows();
    return pthread_join(thread, 0);
}
"""


@pytest.fixture(scope="module")
def made(runners, tmp_path_factory):
    directory = tmp_path_factory.mktemp("compared")
    with runners("stethos", directory) as stethos:

        def record(name, file, source, *flags, age=0):
            path, program = directory / file, directory / f"svc-{name}"
            path.write_text(source)
            subprocess.run(
                ["gcc", "-O1", "-g", "-pthread", *flags, path, "-o", program], check=True
            )
            for each in (path, program):
                os.utime(each, (path.stat().st_mtime - age,) * 2)
            stethos("record", "-g", "-e", "cpu-clock:u", "-o", f"{name}.data", program)

        record("old", "svc.c", SERVICE, "-DMORE=", "-DTIME=60", age=100)
        record("new", "svc.c", "// a comment\n" * 6 + SERVICE, "-DMORE=used()", "-DTIME=180")
        longer = SERVICE.replace("    MORE;\n", "    used();\n" * 9)
        record("moved", "moved.c", longer, "-DTIME=180")
        result = stethos("view", "--diff", "old.data", "new.data")
        assert "newer" not in result.stderr
        yield stethos


@pytest.fixture
def page(browser, made):
    return Page(browser, made.directory / "profile.html", "")


def samples_of(made, name, *options):
    return report(made, "-i", name, "-g", "none", *options)["events"][0]["samples"]


def test_a_baseline_set_from_a_range_has_only_that(made, page):
    page.drag_time(0.1, 0.7)
    count = samples_of(made, "new.data", "--time", page.chosen_times())
    page.click("#pin")
    assert page.samples() == count
    assert re.search(rf"baseline: [^,]*, {count:,} samples", page.text("#details"))
    page.click("#baseline")
    assert page.samples() == count
    page.click("#range")
    assert page.samples() == samples_of(made, "new.data")


@pytest.mark.sampled
def test_a_renamed_program_has_each_function_once(page):
    page.press("3", "/", *"same", "Enter")
    assert page.texts("tbody .name") == ["same"]
    assert page.changes("tbody") == pytest.approx([-25, -25], abs=8)
    page.click("tbody tr")
    assert "svc-old|svc-new" in page.text("#details")


def change_of_line(page, text):
    (line,) = [line for line in page.texts(".line") if text in line]
    return float(line.split()[1].replace("−", "-")), int(line.split()[2])


@pytest.mark.sampled
def test_lines_follow_their_functions(page):
    page.press("4")
    assert change_of_line(page, "int turn") == (pytest.approx(-25, abs=8), 18)
    assert change_of_line(page, "int step") == (pytest.approx(25, abs=8), 24)
    assert "changed since" not in page.text("#source")


@pytest.mark.sampled
def test_lines_are_found_by_their_text_where_both_sources_remain(made, browser):
    made("view", "-o", "moved.html", "--diff", "new.data", "moved.data")
    page = Page(browser, made.directory / "moved.html", "#tab=source")
    assert change_of_line(page, "int step") == (pytest.approx(0, abs=8), 26)


@pytest.mark.parametrize("name", ["steady", "svc-new"])
@pytest.mark.sampled
def test_a_thread_is_compared_with_its_like(page, name):
    page.choose("#thread", next(text for text in page.texts("#thread option") if name in text))
    assert page.text("#baseline") == f"Baseline: old.data, {name.replace('new', 'old')}"
    assert all(abs(change) < 8 for change in page.changes("#details"))


def test_events_that_one_side_lacks_are_not_compared(made, browser):
    made("record", "-g", "-e", "page-faults:u", "-c", 1, "-o", "faults.data", "./svc-old")
    words = ["view", "-o", "events.html", "--diff", "faults.data"]
    assert "do not compare" in made(*words, "new.data", status=1).stderr
    made(*words[:-1], "old.data", "faults.data", "new.data")
    page = Page(browser, made.directory / "events.html", "#measure=page-faults:u")
    assert page.text("#baseline").startswith("No samples") and not page.changes("#details")
