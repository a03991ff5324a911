"""The shell tests that Debian installs with perf, run with stethos as `perf`.

docs/perf.md says how each one ends, and this holds it to that.
"""

import re
from pathlib import Path

import pytest

from support import ROOT
from support.aliases import LINKS

pytestmark = pytest.mark.slow

TESTS = Path("/usr/lib/perf-core/tests/shell")
PAGE = (ROOT / "docs/perf.md").read_text()
OUTCOMES = {
    name: outcome
    for names, outcome in re.findall(r"^\| (`.*\.sh`) \| (pass|skip|fail|absent) \|", PAGE, re.M)
    for name in re.findall(r"`(.+?)`", names)
}
STATUSES = {0: "pass", 2: "skip"}


def test_the_page_has_every_test():
    assert set(OUTCOMES) == {path.name for path in TESTS.glob("*.sh")}


@pytest.mark.parametrize("name", [name for name in OUTCOMES if OUTCOMES[name] != "absent"])
def test_it_ends_as_the_page_says(oldest_guest, name):
    script = f"{LINKS}\nip link set lo up\n{TESTS / name} >&2"
    result = oldest_guest(script, status=None, timeout=900)
    assert STATUSES.get(result.returncode, "fail") == OUTCOMES[name], result.stderr
