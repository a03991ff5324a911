"""The agent on a whole machine, under the systemd unit that the Debian package ships."""

import re
import shutil

import pytest

from support import ROOT
from support.profiles import folded

pytestmark = [pytest.mark.sampled]

UNIT = ROOT / "packaging" / "stethos-agent.service"
CONTAINER = "3f4e8a1b2c9d" + "0" * 52
CAPABILITIES = {
    "dac_read_search": 2,
    "sys_ptrace": 19,
    "sys_admin": 21,
    "syslog": 34,
    "perfmon": 38,
    "bpf": 39,
    "checkpoint_restore": 40,
}

# Another user's programs, as hard to read as real ones: one in a private directory, one that is
# mapped like a library and that an upgrade has deleted, with a deep stack, one in Python and one
# that is mostly in the kernel.
SERVICES = f"""
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    echo 1 >/proc/sys/kernel/kptr_restrict
    mkdir -m 700 private && cp known_split private/api && cp known_split private/old
    printf 'def handle():\\n    open("private/up", "w")\\n    while 1: pass\\nhandle()' >app.py
    chmod a+r app.py && chown -R 1234 private
    start() {{
        mkdir -p "/sys/fs/cgroup/$1"
        sh -c 'echo 0 >"/sys/fs/cgroup/$0/cgroup.procs"
               exec setpriv --reuid=1234 --regid=1234 --clear-groups nice "$@"' "$@" &
    }}
    start system.slice/shop.service private/api 99999999
    start system.slice/docker-{CONTAINER}.scope /lib64/ld-linux* private/old 99999999 40 60000
    old=$!
    start system.slice/web.service /usr/bin/python3 app.py
    start system.slice/copy.service dd if=/dev/urandom of=/dev/null bs=1M
    until [ -e private/up ] && grep -q private/old /proc/$old/maps; do sleep 0.2; done
    rm private/old
"""
UNTIL_PROFILES = """
    for _ in $(seq 150); do grep -Eqs "^profile 4|forbids" agent.log && break || sleep 0.5; done
    tail agent.log >&2
"""
OPTIONS = "-v --interval 1s --label release=1"

# Process 1 is taken, so it is a manager of root's that runs the unit, with all its restrictions.
UNDER_SYSTEMD = f"""
    mkdir -p units /sys/fs/cgroup/manager
    sed "s,/usr/bin/stethos,/var/lib/agent," {UNIT.name} >units/{UNIT.name}
    printf '[Unit]\\nDefaultDependencies=no\\n[Service]\\nStandardError=append:%s\\n' \\
        "$PWD/agent.log" >>units/{UNIT.name}
    mkdir -m 755 state && install "$(command -v stethos)" state/agent
    unshare --mount sh -ec '
        echo 0 >/sys/fs/cgroup/manager/cgroup.procs
        mount --bind state /var/lib
        mount -t tmpfs none /etc/default
        echo "STETHOS_AGENT_OPTIONS=\\"{OPTIONS}\\"" >/etc/default/stethos-agent
        mkdir -p /run/systemd/system /run/manager
        export XDG_RUNTIME_DIR=/run/manager XDG_CONFIG_HOME=/var/lib SYSTEMD_UNIT_PATH=$PWD/units
        export SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none
        exec /lib/systemd/systemd --user --unit={UNIT.name}' &
    trap 'kill -9 $(pidof agent) 2>/dev/null || true; rm -r /run/systemd /run/manager' EXIT
    {UNTIL_PROFILES}
    cat /proc/$(pidof agent)/task/*/status
    kill $(pidof agent)
    until grep -q "handed over" agent.log; do sleep 0.2; done
    cp -r state/stethos/store store
"""


def what_is_seen(guest):
    stacks = {
        name: folded(guest(f"stethos collapse --kernel -i store --where {where}", None).stdout)
        for name, where in dict(
            private="service=shop",
            deleted=f"container={CONTAINER[:12]}",
            python="unit=web.service",
            kernel="process=dd",
        ).items()
    }
    checks = {
        "private": lambda stack: stack[-2:] == ("work", "sixty"),
        "deleted": lambda stack: "main" in stack and stack.count("descend") == 40,
        "python": lambda stack: "handle" in stack,
        "kernel": lambda stack: "vfs_read_[k]" in stack,
    }
    return {name for name, check in checks.items() if any(map(check, stacks[name]))}


@pytest.mark.thorough
def test_the_unit_sees_everything_with_few_rights(x86_guest):
    if not shutil.which("/lib/systemd/systemd"):
        pytest.skip("systemd is not installed")
    x86_guest.build("known_split.c", "-O2", name="known_split")
    x86_guest.put(UNIT)
    status = x86_guest(SERVICES + UNDER_SYSTEMD, timeout=600).stdout
    kept = sum(1 << bit for name, bit in CAPABILITIES.items() if name != "sys_admin")
    assert {int(each, 16) for each in re.findall(r"Cap(?:Prm|Eff|Amb):\s(\w+)", status)} == {kept}
    assert "Uid:\t0" not in status and "Seccomp:\t2" in status
    assert what_is_seen(x86_guest) == {"private", "deleted", "python", "kernel"}
    assert "swapper" not in x86_guest("stethos collapse -i store").stdout


# These programs keep frame pointers, which lead on where a copy made without BPF ends.
@pytest.mark.slow
@pytest.mark.parametrize("lacking", [name for name in CAPABILITIES if name != "bpf"])
def test_each_capability_is_needed(x86_guest, lacking):
    granted = re.findall(r"CAP_(\w+)", "".join(re.findall("^Ambient.*\n", UNIT.read_text(), re.M)))
    assert {name.lower() for name in granted} == set(CAPABILITIES)
    # CAP_SYS_ADMIN stands in for others, so they are tried where it is not needed.
    left = ",".join(f"+{name}" for name in CAPABILITIES if name not in (lacking, "sys_admin"))
    x86_guest.build("known_split.c", "-O2", name="known_split")
    script = f"""
        echo {3 if lacking == "sys_admin" else 2} >/proc/sys/kernel/perf_event_paranoid
        setpriv --reuid=999 --regid=999 --clear-groups --inh-caps={left} --ambient-caps={left} \\
            stethos agent --store store {OPTIONS} 2>agent.log &
        started=$!
        {UNTIL_PROFILES}
        kill $started || true
        wait $started || true
    """
    x86_guest(SERVICES + script, timeout=300)
    assert re.search(rb"^profile 4|forbids", x86_guest.get("agent.log"), re.M)
    assert what_is_seen(x86_guest) < {"private", "deleted", "python", "kernel"}
