"""The shell tests that Debian installs with perf 7.3, run with stethos as `perf`.

docs/perf.md says how each one ends, and this holds it to that.
"""

import re
import shutil
import tarfile
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/perf.md").read_text()
ROWS = re.findall(r"^\| (`.*\.sh`) \| (pass|skip|fail|absent) \|(.*)", PAGE, re.M)
OUTCOMES = {name: outcome for names, outcome, _ in ROWS for name in re.findall(r"`(.+?)`", names)}
STATUSES = {0: "pass", 2: "skip"}

# What a test that fails must print, so that it fails where the page says and no sooner.
REACHED = {}

# The tests take their workloads, and the list of their symbols, from perf itself.
INSTALL = r"""
    mkdir -p /tmp/suite/bin /tmp/suite/stethos /tmp/suite/workloads
    tar -xf shell.tar -C /tmp/suite
    mv perf_test /tmp/suite/workloads/perf
    ln -s /run/bin/stethos /tmp/suite/stethos/perf
    cat >/tmp/suite/bin/perf <<'END'
#!/bin/sh
case "$1 $2 $3" in
"test -w "*) shift 2; exec /tmp/suite/workloads/perf "$@" ;;
"test -vv -F") exec nm /tmp/suite/workloads/perf ;;
"bench mem mmap") exec /tmp/suite/workloads/perf mmap 0.3 ;;
esac
exec /tmp/suite/stethos/perf "$@"
END
    chmod +x /tmp/suite/bin/perf
    ip link set lo up
"""


@pytest.fixture(scope="module")
def suite():
    program = shutil.which("newer-perf")
    if not program:
        pytest.skip(
            "this needs newer-perf, which './dev test -m slow' takes from Debian's backports"
        )
    return Path(program).parent.parent / "newer-perf/usr/lib/perf-core/tests/shell"


def test_the_page_has_every_test(suite):
    assert set(OUTCOMES) == {path.name for path in suite.glob("*.sh")}
    assert set(REACHED) == {name for name in OUTCOMES if OUTCOMES[name] == "fail"}


@pytest.mark.parametrize("name", [name for name in OUTCOMES if OUTCOMES[name] != "absent"])
def test_it_ends_as_the_page_says(oldest_guest, suite, tmp_path, name):
    if oldest_guest("test -d /tmp/suite", status=None).returncode:
        with tarfile.open(tmp_path / "shell.tar", "w") as archive:
            archive.add(suite, "shell")
        oldest_guest.put(tmp_path / "shell.tar")
        oldest_guest.build("perf_test.c", "-O1", "-g", "-fno-omit-frame-pointer", "-pthread")
        oldest_guest(INSTALL)
    # lock_contention.sh wants nproc to say 4, though two CPUs contend enough.
    settings = "PATH=/tmp/suite/bin:$PATH OMP_NUM_THREADS=4"
    result = oldest_guest(f"{settings} /tmp/suite/shell/{name} >&2", status=None, timeout=900)
    assert STATUSES.get(result.returncode, "fail") == OUTCOMES[name], result.stderr
    assert re.search(REACHED.get(name, ""), result.stderr, re.S), result.stderr
