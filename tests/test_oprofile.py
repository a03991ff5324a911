"""operf, opreport, opannotate and ocount."""

import collections
import os
import re
import shutil
import signal
import types
from xml.etree import ElementTree

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.oprofile import all_samples, counted_lines, details, images, symbols
from support.profiles import THREADS
from support.running import FAILURE

RECORDING = "oprofile_data/samples/current/perf.data"
FAULTS = r"""
#include <sys/mman.h>
int main() {
    volatile char *pages = mmap(0, 4096 * 3000, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, 4096 * 3000, MADV_NOHUGEPAGE);
    for (int i = 0; i < 3000; i++) pages[4096 * i] = 1;
}"""
OVERLOADS = """
namespace geo {
__attribute__((noinline)) void area(int) { for (volatile long i = 0; i < 9000000; i = i + 1); }
__attribute__((noinline)) void area(char) { for (volatile int i = 0; i < 9000000; i = i + 1); }
}
int main() { geo::area(1); geo::area('1'); }
"""


@pytest.fixture(scope="module")
def session(runners, build, tmp_path_factory):
    """A profile, with stacks, of two programs. The debug data of `split` is in a separate file."""
    directory = tmp_path_factory.mktemp("oprofile")
    shutil.copy(build("known_split.c", "-O2", "-g"), directory / "split")
    shutil.copy(build("inlines.c", "-O2", "-g"), directory / "inlines")
    with runners("any", directory) as run, runners("stethos", directory) as stethos:
        run("objcopy", "--only-keep-debug", "split", "split.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", "split")
        result = stethos("operf", "-g", "-e", "TIMER:250000", "sh", "-c", "./split 150; ./inlines")
        yield types.SimpleNamespace(
            directory=directory,
            said=result.stderr,
            report=lambda *words, **how: stethos("opreport", *words, **how),
            annotate=lambda *words, **how: stethos("opannotate", *words, **how),
        )


def test_applications_are_broken_down_by_image(session):
    assert "operf: Profiler started\n" in session.said and "Profiling done." in session.said
    text = session.report().stdout
    assert re.match(
        r"CPU: .*\nCounted TIMER events \(.*\) with a unit mask .* count 250000\n", text
    )
    assert "TIMER:250000|\n  samples|      %|\n------------------\n" in text
    found = images(text)
    assert list(found)[:2] == ["split", "inlines"]
    assert all(total == sum(within.values()) for total, within in found.values() if within)
    recorded = int(re.search(r"([\d,]+) samples", session.said)[1].replace(",", ""))
    assert sum(total for total, _ in found.values()) == recorded
    assert sum(symbols(session.report("-l").stdout).values()) == recorded
    assert str(session.directory / "split") in images(session.report("-f").stdout)
    assert list(images(session.report("-r").stdout))[-1] == "split"
    assert not any(within for _, within in images(session.report("-x").stdout).values())
    assert not any(within for _, within in images(session.report("-m", "lib").stdout).values())
    assert "samples" not in session.report("-n").stdout


@pytest.mark.sampled
def test_counts_are_perfs_and_lines_are_addr2lines(session, perf, run):
    text = session.report("-l", "-dg", "./split", "-f", "-x").stdout
    assert re.search(r"^vma +samples +% +linenr info +symbol name$", text, re.M)
    assert re.search(r"^0000[0-9a-f]{4} \d+ +[\d.]+ +/\S+/known_split.c:21 sixty$", text, re.M)
    rows = details(text)
    lines = run("addr2line", "-e", session.directory / "split.debug", *(hex(r[0]) for r in rows))
    theirs = [line.split()[0] for line in lines.stdout.splitlines()]
    assert [row[2] for row in rows] == [
        "(no location information)" if line.endswith((":?", ":0")) else line for line in theirs
    ]

    starts = {name: int(at, 16) for at, name in re.findall(r"^(\w{8}) .* (\w+)$", text, re.M)}
    script = perf("script", "-i", session.directory / RECORDING, "-G", "-F", "ip,sym,symoff,dso")
    places = re.findall(r"(\w+)\+0x(\w+) \(.*/split\)$", script.stdout, re.M)
    theirs = collections.Counter(starts[name] + int(offset, 16) for name, offset in places)
    assert {address: count for address, count, _ in rows} == theirs
    found = symbols(session.report("-l", "-x", "split").stdout)
    assert found["sixty"] / sum(found.values()) == pytest.approx(0.6, abs=0.1)


def test_choosing_and_ordering_symbols(session):
    def names(*words):
        return list(symbols(session.report("-l", *words).stdout))

    assert names("-i", "t[eh]*,sixty", "-x") == ["sixty", "thirty", "ten"]
    assert names("-i", "t[eh]*,sixty", "-x", "-s", "symbol") == ["sixty", "ten", "thirty"]
    assert names("-i", "t[eh]*,sixty", "-x", "-rs", "debug") == ["ten", "thirty", "sixty"]
    assert names("-e", "sixty", "image:spl*")[0] == "thirty"
    assert names("-t", 45, "split") == ["sixty"]
    assert names("image-exclude:split")[0] == "c"
    assert "sixty" not in names("lib-image-exclude:split", "event:TIMER", "count:250000")
    assert names("lib-image:inlines", "unit-mask:0", "-t", 50) == ["c"]
    text = session.report("-aw", "-x", "split").stdout
    assert re.search(r"vma +samples +cum. samples +% +cum. % +symbol name", text)
    last = text.splitlines()[-1].split()
    assert (int(last[2]), last[4]) == (images(session.report("-x").stdout)["split"][0], "100.000")


@pytest.mark.sampled
def test_the_call_graph(session):
    blocks = re.split(r"^-{79}\n", session.report("-c", "split").stdout, flags=re.M)
    (block,) = [each for each in blocks if re.search(r"^\d.* work$", each, re.M)]
    rows = [(line[0] == " ", line.split()) for line in block.splitlines()]
    assert [(indented, row[3]) for indented, row in rows[:5]] == [
        (True, "descend"),
        (False, "work"),
        (True, "sixty"),
        (True, "thirty"),
        (True, "ten"),
    ]
    assert "work [self]" in block
    assert int(rows[0][1][0]) == sum(int(row[0]) for _, row in rows[2:])
    assert float(rows[2][1][1]) == pytest.approx(60, abs=10)


def test_xml_has_the_same_counts(session, tmp_path):
    session.report("-X", "-dgc", "-o", tmp_path / "profile.xml")
    root = ElementTree.parse(tmp_path / "profile.xml").getroot()
    names = {each.get("id"): each.get("name") for each in root.iter("symboldata")}
    assert {each.get("idref") for each in root.iter("symbol")} == set(names)
    binary = root.find("binary")
    assert int(binary.findtext("count")) == images(session.report().stdout)["split"][0]
    sixty = binary.find("symbol")
    count = symbols(session.report("-l").stdout)["sixty"]
    assert (names[sixty.get("idref")], int(sixty.findtext("count"))) == ("sixty", count)
    assert [names[each.get("idref")] for each in sixty.find("callers")] == ["work"]
    within = root.find(f"detailtable/symboldetails[@id='{sixty.get('idref')}']")
    assert sum(int(each.findtext("count")) for each in within) == count


def test_source_totals_add_up(session):
    text = session.annotate("--source", "-x", "split", "inlines").stdout
    introduction, *files = text.split("/* \n * Total samples for file : ")
    totals = {}
    for file in files:
        path, total = re.match(r'"(.*)"\n \* \n \* +(\d+) ', file).groups()
        assert sum(count for count, _ in counted_lines(file)) == int(total)
        totals[os.path.basename(path)] = int(total)
    lineless = re.search(r"without line numbers: +(\d+)", introduction)
    own = images(session.report("-x", "split", "inlines").stdout)
    assert sum(totals.values()) + int(lineless[1] if lineless else 0) == sum(
        total for total, _ in own.values()
    )
    assert list(totals) == ["known_split.c", "inlines.c"]
    sixty = symbols(session.report("-l").stdout)["sixty"]
    assert re.search(rf":KEEP void sixty.* /\* sixty total: +{sixty} ", text)
    assert " " * 15 + ":#include <alloca.h>\n" in text
    for words in (["-t", 50], ["--exclude-file", "inl*"], ["--include-file", "*/known_*"]):
        assert "inlines.c" not in session.annotate("-s", *words).stdout


def test_assembly_has_the_counts_of_the_details(session):
    chosen = ("-i", "c", "inlines")
    listed = counted_lines(session.annotate("--assembly", *chosen).stdout)
    assert [(int(text.split(":")[0], 16), count) for count, text in listed] == [
        row[:2] for row in details(session.report("-dg", *chosen).stdout)
    ]
    mixed = session.annotate("-sa", "--objdump-params=-Mintel", *chosen).stdout
    assert ":    sink += i;\n" in mixed and "dword ptr" in mixed


def test_a_tree_stays_in_its_directory_and_off_the_sources(stethos, run, tmp_path):
    source = tmp_path / "src/work.c"
    source.parent.mkdir()
    original = (WORKLOADS / "inlines.c").read_text()
    source.write_text(original)
    (tmp_path / "out/deep").mkdir(parents=True)
    run("gcc", "-O2", "-g", source, "-o", "plain")
    run("gcc", "-O2", "-g", source, "-o", "climber", f"-fdebug-prefix-map={tmp_path}=/a/../../..")
    stethos("operf", "sh", "-c", "./plain 30; ./climber 30")

    for _ in range(2):  # an earlier listing may be replaced
        stethos("opannotate", "-s", "-x", "-o", "tree/new", "plain")
    listing = (tmp_path / "tree/new" / source.relative_to("/")).read_text()
    assert [line[16:] for line in listing.splitlines()][:24] == original.splitlines()[:24]
    assert "Total samples for file" in listing

    climber = ("opannotate", "-s", "-x", "climber")
    assert "source not found: /a/../../../src/work.c" in stethos(*climber).stderr
    found = (*climber, "-b", "/a/../../../src", "-d", "src")
    stethos(*found, "-o", "out/deep")
    assert [path.relative_to(tmp_path / "out") for path in (tmp_path / "out").rglob("*.c")] == [
        source.relative_to(tmp_path).parent.parent / "deep/src/work.c"
    ]
    assert "left alone" in stethos(*found, "-o", ".", status=1).stderr
    shutil.copytree(source.parent, tmp_path / "copy/src")
    assert "left alone" in stethos(*found, "-o", "copy", status=1).stderr
    (tmp_path / "linked").mkdir()
    (tmp_path / "empty").mkdir()
    (tmp_path / "linked/src").symlink_to(tmp_path / "empty")
    assert "link" in stethos(*found, "-o", "linked", status=1).stderr
    assert not list((tmp_path / "empty").iterdir())
    assert source.read_text() == (tmp_path / "copy/src/work.c").read_text() == original


@pytest.mark.sampled
def test_sessions_move_on_append_and_compare(stethos, build):
    def report(*words, **how):
        return stethos("opreport", "--session-dir=kept", "-l", *words, **how)

    split, inlines = build("known_split.c", "-O2", "-g"), build("inlines.c", "-O2", "-g")
    assert "stethos operf" in report(status=1).stderr
    stethos("operf", "-d", "kept", split, 30)
    first = symbols(report().stdout)
    stethos("operf", "-d", "kept", "./absent", status=127)
    assert symbols(report().stdout) == first
    stethos("operf", "--session-dir", "kept", split, 30)
    second = symbols(report().stdout)
    assert symbols(report("session:previous").stdout) == first
    assert symbols(report("session:previous,current").stdout) == dict(
        collections.Counter(first) + collections.Counter(second)
    )
    stethos("operf", "-d", "kept", "--append", inlines, 30)
    both = symbols(report().stdout)
    assert both["sixty"] == second["sixty"] and both["c"] > 20
    assert symbols(report("session:previous").stdout) == first

    text = report("{", "session:previous", "}", "{", "}").stdout
    assert re.search(r"samples +% +diff % ", text) and re.search(r" \+\+\+ .* c$", text, re.M)
    before = first["sixty"] / all_samples(report("session:previous").stdout)
    after = both["sixty"] / all_samples(report().stdout)
    change = re.search(r"^\d+ +[\d.]+ +(\S+) .* sixty$", text, re.M)[1]
    assert float(change) == pytest.approx(100 * (after - before) / before, abs=0.001)
    assert re.search(
        r"^0 +0 +--- .* c$", report("{", "}", "{", "session:previous", "}").stdout, re.M
    )

    stethos("operf", "-d", "kept", "-e", "page-faults:1", split, 1)
    assert symbols(report("session:previous").stdout) == both
    assert "do not compare" in report("{", "session:previous", "}", status=1).stderr


def test_threads_and_cpus_get_columns(stethos, build):
    stethos("operf", "-tc", build(THREADS, "-O2", "-pthread"), "60=one", "20=two")
    text = stethos("opreport", "-l", "-m", "cpu", "-i", "spin").stdout
    tids = re.findall(r"thread ID of (\d+)", text)
    counts = dict(zip(tids, map(int, text.splitlines()[-1].split()[:-1:2])))
    assert len([count for count in counts.values() if count]) == 2
    busiest = max(counts, key=counts.get)
    alone = stethos("opreport", "-l", "-m", "cpu", f"tid:{busiest}").stdout
    assert symbols(alone)["spin"] == counts[busiest]
    merged = symbols(stethos("opreport", "-l", "-m", "all").stdout)["spin"]
    assert merged == sum(counts.values())
    assert re.search(r"cpu:\d+\|", stethos("opreport", "-m", "tgid").stdout)
    root = ElementTree.fromstring(stethos("opreport", "-X", "-i", "spin").stdout)
    assert {
        thread.get("tid"): sum(int(count.text) for count in thread.findall("count"))
        for thread in root.iter("thread")
    } == {tid: count for tid, count in counts.items() if count}


def test_events_take_a_count_and_levels(stethos, build):
    stethos("operf", "--events=page-faults:10:0:0:1,CPU_CLK_UNHALTED:200000", build(FAULTS, "-O2"))
    text = stethos("opreport", "-l", "event:page-faults").stdout
    assert "user code only" in text and "count 10\n" in text and "kallsyms" not in text
    assert symbols(text)["main"] == pytest.approx(300, abs=3)


def test_demangling_and_image_paths(stethos, build, tmp_path):
    shutil.copy(build(OVERLOADS, "-O1", language="c++"), tmp_path / "shapes")
    stethos("operf", "./shapes")
    assert {"geo::area(int)", "geo::area(char)"} <= set(symbols(stethos("opreport", "-l").stdout))
    assert "_ZN3geo4areaEi" in symbols(stethos("opreport", "-l", "-D", "none").stdout)
    assert list(symbols(stethos("opreport", "-Dsmart", "-i", "geo::area").stdout)) == ["geo::area"]
    assert "-g" in stethos("opannotate", "-s", "-x", status=1).stderr
    (tmp_path / "moved").mkdir()
    (tmp_path / "shapes").rename(tmp_path / "moved/shapes")
    shutil.rmtree(stethos.home / ".cache")
    assert "not found" in stethos("opannotate", "-a", "-x", status=1).stderr
    assert counted_lines(stethos("opannotate", "-a", "-x", "-p", "moved").stdout)


def test_a_program_without_lines_is_named(stethos, build):
    programs = build("known_split.c", "-O2"), build("inlines.c", "-O2", "-g")
    stethos("operf", "sh", "-c", "{} 20; {} 20".format(*programs))
    assert "known_split has no line numbers" in stethos("opannotate", "-s").stderr


def test_a_running_process_is_profiled_and_counted_until_interrupted(stethos, run, build):
    busy = run.start(build("known_split.c", "-O2", "-g"), 10**7)
    operf = stethos.start("operf", "--pid", busy.pid)
    operf.wait_to_say("Profiler started", "stderr")
    assert "another operf" in stethos("operf", "true", status=1).stderr
    counts = stethos("ocount", "-p", busy.pid, "-t", "-e", "task-clock", "-b", "-i", "100:3").stdout
    assert re.fullmatch(rf"(timestamp,[\d.]+\n{busy.pid},task-clock,\d+,100.00\n){{3}}", counts)
    operf.send_signal(signal.SIGINT)
    assert f"'kill -SIGINT {operf.pid}' to stop profiling" in operf.finish().stderr
    assert list(images(stethos("opreport").stdout)) == ["known_split"]
    counts = stethos("ocount", "-r", busy.pid, "-e", "cs", "sleep", "0.01").stdout
    assert f"for the threads {busy.pid}:" in counts


@needs_root
def test_after_sudo_the_user_can_report(stethos, unprivileged, build):
    owner = unprivileged.directory.stat()
    stethos(
        *("operf", build("known_split.c", "-O2", "-g"), 20),
        cwd=unprivileged.directory,
        env={"SUDO_UID": owner.st_uid, "SUDO_GID": owner.st_gid},
    )
    assert "sixty" in symbols(unprivileged("opreport", "-l").stdout)


def test_a_planted_link_is_not_followed(stethos, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "oprofile_data").symlink_to("elsewhere")
    assert "link" in stethos("operf", "true", status=1).stderr
    assert not list((tmp_path / "elsewhere").iterdir())


def test_ocount(stethos, build, tmp_path):
    program = build(FAULTS, "-O2")
    text = stethos("ocount", "-e", "page-faults:0:0:1", program).stdout
    assert re.match(r"\nEvents were actively counted for [\d.]+ \w*seconds.\n", text)
    assert f"Event counts (actual) for {program}:\n\tEvent  " in text
    assert re.search(r"\tpage-faults:u +3,[01]\d\d +100.00\n", text)
    stethos("ocount", "-b", "-f", "counts.csv", "sh", "-c", "exit 3", status=3)
    assert re.fullmatch(
        r"(CPU_CLK_UNHALTED|task-clock)(:u)?,[1-9]\d+,100.00\n",
        (tmp_path / "counts.csv").read_text(),
    )


@pytest.mark.parametrize(
    "words, said",
    [
        ("operf", "name one of"),
        ("operf -s -p 1", "name one of"),
        ("operf -e cycles true", "needs a count"),
        ("operf -e cycles:9999:0:0:0 true", "both kernel and user"),
        ("operf -e NO_SUCH_EVENT:9999 true", "NO_SUCH_EVENT"),
        ("operf -k /bin/sh true", "not the kernel"),
        ("ocount -t true", "-t needs"),
        ("ocount -i soon true", "MILLISECONDS"),
        ("opannotate", "--source"),
        ("opannotate -a -o x", "does not go with"),
        ("opreport sesion:previous", "Did you mean 'session'"),
        ("opreport { session:previous", "{ BASELINE }"),
        ("opreport {session:previous}", "spaces"),
        ("opreport nothing", "no sample matches"),
        ("opreport cpu:0", "--separate-cpu"),
        ("opreport -s size", "sample, vma"),
    ],
)
def test_mistakes_are_named(session, stethos, words, said):
    assert said in stethos(*words.split(), cwd=session.directory, status=FAILURE).stderr


def test_advice_on_lost_samples_names_only_oprofiles_options(stethos, build):
    # The recorder is stopped for a while, so the ring overflows on any machine.
    split = build("known_split.c", "-O2", "-g")
    script = f"kill -STOP $PPID; {split} 600; kill -CONT $PPID; {split} 10"
    recorded = stethos("operf", "-g", "-e", "TIMER:20000", "sh", "-c", script)
    for said in recorded.stderr, stethos("opreport").stderr:
        assert re.search(r"Lost: [\d,]+ records: give operf's --events a higher count", said)
        assert not re.search(r" -[mF]\b|--symfs", said)
