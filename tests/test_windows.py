"""--time on recordings that have waits, and the recordings that --keep leaves for it."""

import re

import pytest

from support.profiles import folded, report

SLEEPER = "#include <unistd.h>\nint main(void) { usleep(400000); return 0; }"


def test_a_wait_counts_as_far_as_it_lies_in_the_window(stethos, build, tmp_path):
    stethos("flame", "--wall", "--keep", build(SLEEPER, name="sleeper"))
    printed = stethos("script", "-F", "time,period,event").stdout
    waits = re.findall(r"([\d.]+): +(\d+) +offcpu", printed)
    end = float(max(waits, key=lambda wait: int(wait[1]))[0])

    def window(start, stop):
        return f"{end - start:.6f},{end - stop:.6f}"

    (tmp_path / "text").write_text(stethos("script", "--ns").stdout)
    for times, expected in (
        (window(0.3, 0.2), 1e8),
        (f"{window(0.2, 0.1)} {window(0.35, 0.3)} {window(0.15, 0.05)}", 2e8),
    ):
        printed = stethos("script", "-F", "period,event", "--time", times).stdout
        events = report(stethos, "--time", times, "-g", "none")["events"]
        weights = [
            sum(folded(stethos("collapse", "--time", times).stdout).values()),
            sum(
                folded(
                    stethos("collapse", "-e", "offcpu-time", "--time", times, "text").stdout
                ).values()
            ),
            int(printed.split()[0]),
            sum(row["self"]["period"] for event in events for row in event["rows"]),
        ]
        assert weights == pytest.approx([expected] * 4, abs=10)

    def weight(*options):
        return sum(folded(stethos("collapse", *options).stdout).values())

    assert sum(weight("--time", f"25%/{part}") for part in (1, 2, 3, 4)) == pytest.approx(
        weight(), abs=10
    )


def test_keep_never_replaces_what_the_command_needs(stethos, build, tmp_path):
    program = build("known_split.c", "-O2")
    assert "kept the recording as a.data" in stethos("view", "--keep=a.data", program, 10).stderr
    assert "sixty" in stethos("report", "-i", "a.data").stdout
    before = (tmp_path / "a.data").read_bytes()
    for command in ("view", "flame"):
        words = [command, "--keep=./a.data", "--diff", "a.data", program, 1]
        assert "and the baseline" in stethos(*words, status=1).stderr
        words = [command, "--keep=x", "-o", "x", program, 1]
        assert "and the picture" in stethos(*words, status=1).stderr
        assert "need a command" in stethos(command, "--keep", "a.data", status=129).stderr
        assert "--keep=FILE" in stethos(command, "--keep", "b.data", program, status=129).stderr
    assert (tmp_path / "a.data").read_bytes() == before
