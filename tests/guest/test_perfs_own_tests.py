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
ROWS = re.findall(r"^\| (`.*\.sh`) \| (pass|skip|fail|not run) \|", PAGE, re.M)
OUTCOMES = {name: outcome for names, outcome in ROWS for name in re.findall(r"`(.+?)`", names)}
STATUSES = {0: "pass", 2: "skip"}

# What a test must print, so that it fails where the page says and no sooner.
REACHED = {
    "lock_contention.sh": r"CSV output\n\Z",  # its status is 0 even if a command fails
    "record_offcpu.sh": r"Child task off-cpu test \[Success\].*(too short|at-the-end samples)",
    "stat+std_output.sh": "expected CPUs_utilized",
    "trace_btf_enum.sh": r"landlock_add_rule\(ruleset_fd: 11, rule_type: 1, ",
    "trace_btf_general.sh": r'renameat2\(olddfd: AT_FDCWD, oldname: "/tmp/file1_',
    "trace_exit_race.sh": r"(sys_enter_exit_group\(error_code: 0x0+\).*){10}",
}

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
    assert set(REACHED) >= {name for name in OUTCOMES if OUTCOMES[name] == "fail"}


@pytest.mark.parametrize("name", [name for name in OUTCOMES if OUTCOMES[name] != "not run"])
def test_it_ends_as_the_page_says(oldest_guest, suite, tmp_path, name):
    if oldest_guest("test -d /tmp/suite", status=None).returncode:
        with tarfile.open(tmp_path / "shell.tar", "w") as archive:
            archive.add(suite, "shell")
        oldest_guest.put(tmp_path / "shell.tar")
        oldest_guest.build("perf_test.c", "-O1", "-g", "-fno-omit-frame-pointer", "-pthread")
        oldest_guest(INSTALL)
    # lock_contention.sh wants nproc to say 4, though two CPUs contend enough.
    settings = "PATH=/tmp/suite/bin:$PATH OMP_NUM_THREADS=4"
    verbose = "-v" if name == "trace_exit_race.sh" else ""
    script = f"{settings} /tmp/suite/shell/{name} {verbose} >&2"
    result = oldest_guest(script, status=None, timeout=900)
    assert STATUSES.get(result.returncode, "fail") == OUTCOMES[name], result.stderr
    assert re.search(REACHED.get(name, ""), result.stderr, re.S), result.stderr
