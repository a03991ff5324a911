"""probe, on programs of our own. Each test probes its own copy, whose name makes its own group."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from support import WORKLOADS
from support.probing import hits, need_uprobes, probes_on
from support.running import wait_for

SOURCE = (WORKLOADS / "probed.c").read_text().splitlines()
FIRST = next(n for n, line in enumerate(SOURCE, 1) if "int parse(" in line)
MARKERS = r"""
    unsigned short watched __attribute__((section(".probes")));
    long total = 77;
    #define MARK(name, operands, ...) __asm__ volatile( \
        "1: nop\n.pushsection .note.stapsdt,\"\",\"note\"\n.balign 4\n" \
        ".4byte 8, 3f-2f, 3\n.asciz \"stapsdt\"\n" \
        "2: .8byte 1b, 0, watched\n.asciz \"shop\", \"" #name "\", \"" operands "\"\n" \
        "3: .balign 4\n.popsection" : : __VA_ARGS__)
    int main(int argc, char **argv) {
        volatile short local = -3;
        if (*(volatile unsigned short *)&watched)
            MARK(sale, "-4@%0 -2@%1 4@%2 8@%3", "r"(-argc), "m"(local), "n"(5), "m"(total));
        return 0;
    }
"""


def line_of(comment):
    return next(n for n, line in enumerate(SOURCE, 1) if line.endswith(comment))


LOOP, END = line_of("in the loop") - FIRST, line_of("at the end") - FIRST


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """probed.c, built by a compiler with some flags."""
    directory = tmp_path_factory.mktemp("probed")

    def variant(command):
        path = directory / re.sub(r"\W", "", command)
        if not path.exists():
            subprocess.run([*command.split(), "-g", WORKLOADS / "probed.c", "-o", path], check=True)
        return path

    return variant


@pytest.fixture
def own(stethos, tmp_path):
    """own(program) is a copy that only this test probes; `own.group` is its probes' group."""
    need_uprobes(stethos)
    name = f"own{os.getpid()}"

    def copy(program):
        return shutil.copy(program, tmp_path / name)

    copy.group = f"probe_{name}"
    yield copy
    stethos("probe", "-d", f"{copy.group}:*", status=None)


def record(stethos, program, *probes, kind="uprobe"):
    events = ",".join(f"{kind}:{program}:{probe}" for probe in probes)
    stethos("record", "-N", "-e", events, program)
    return hits(stethos("script", "-F", "event,trace").stdout)


def definitions(tool, program, probe):
    return sorted(tool("probe", "-x", program, "-D", probe).stdout.splitlines())


@pytest.mark.parametrize(
    "compiler", ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2", "gcc -O2 -gdwarf-4 -no-pie -gz"]
)
def test_values_are_those_that_were_passed(stethos, own, variants, compiler):
    program = own(variants(compiler))
    seen = record(
        stethos,
        program,
        "parse length sign text:string ID=request->handle.id request->handle.high "
        "request->handle.name:string request->grid[1][2] request->next->size "
        "request->path:string counter greeting:string zeroed[2] bits=sign:u8",
        f"parse:{LOOP} i",
        f"end=probed.c:{FIRST + END} total",
        "twice amount",
        "many $params",
        "add pair.first pair.second",
        "following%return $retval->size",
    )
    assert seen[0] == (
        "parse",
        dict(length=3, sign=-1, text_string="xyz", ID=-5, high=21, name="abc", grid=6, size=99)
        | dict(path="/etc", counter=7, greeting_string="hello", zeroed=12, bits=255),
    )
    assert [fields["i"] for name, fields in seen if name == f"parse_L{LOOP}"] == [0, 1, 2]
    amounts = [fields.get("amount") for name, fields in seen if name.startswith("twice")]
    # In the loop, clang describes it as a sum, which the kernel cannot work out.
    assert amounts == ([None] * 3 if compiler == "clang -O2" else [100, 101, 102]) + [-1]
    assert seen[-4:] == [
        ("end", dict(total=767)),
        ("many", dict(zip("abcdefgh", range(1, 9)))),
        ("add", dict(first=11, second=21)),
        ("following__return", dict(size=99)),
    ]
    assert probes_on(program) == []


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2"])
def test_definitions_are_perfs(stethos, perf, variants, compiler):
    program = variants(compiler)
    probes = ["parse", "pars*", "a=many", "g:a=add", "parse%return $retval", f"parse:{END} total"]
    probes += ["parse $params", "parse ID=request->handle.id text:string %di"]
    probes += ["twice", f"parse:{LOOP}"] if compiler == "gcc -O0" else ["parse+3"]
    for probe in probes:
        ours = definitions(stethos, program, probe)
        assert ours and ours == definitions(perf, program, probe), probe


def test_probes_stay_until_removed_and_serve_every_tool(stethos, perf, own, variants):
    program, group = own(variants("gcc -O0")), own.group
    added = stethos("probe", "-x", program, "parse", "length").stdout
    assert f"{group}:parse" in added and f"(on parse in {program} with length)" in added
    stethos("probe", program, f"parse:{LOOP}")
    perf("probe", "-x", program, "many%return")
    listed = stethos("probe", "-l", f"{group}:*").stdout
    assert re.search(rf"parse_L{LOOP} +\(on parse:{LOOP}@\S+probed.c in {program}\)", listed)
    assert "(on many%return@" in listed and "with length)" in listed

    counted = stethos("stat", "-x,", "-e", f"{group}:parse_L{LOOP}", program).stderr
    assert counted.startswith("3,")
    perf("record", "-e", f"{group}:parse", program)
    assert hits(stethos("script").stdout) == [("parse", {"length": 3})]
    assert "length=0x3" in stethos("report", "--stdio").stdout

    assert "exists already" in stethos("probe", "-x", program, "parse", status=1).stderr
    assert f"{group}:parse_1" in stethos("probe", "-fx", program, "parse").stdout
    assert "Would remove" in stethos("probe", "-n", "-d", f"{group}:*").stdout
    assert stethos("probe", "-d", f"{group}:parse*").stdout.count("Removed event") == 3
    assert ["many__return" in line for line in probes_on(program)] == [True]
    assert "no probe is called" in stethos("probe", "-d", f"{group}:parse", status=1).stderr


def test_a_failed_add_leaves_nothing(stethos, own, variants):
    program = own(variants("gcc -O2"))
    refused = stethos("probe", "-x", program, "-a", "parse", "-a", "many %nonsense", status=1)
    assert "the kernel refuses" in refused.stderr
    assert "Would add" in stethos("probe", "-nx", program, "parse").stdout
    stethos("stat", "-e", f"uprobe:{program}:parse,no-such-event", "true", status=129)
    assert probes_on(program) == []


def test_one_run_probes_in_stat_trace_and_perfs_reading(stethos, perf, own, variants, tmp_path):
    program = own(variants("gcc -O2"))
    event = f"uprobe:{program}:twice amount"
    counted = stethos("stat", "-x,", "-e", f"task-clock,{event}", program).stderr
    assert f"\n4,,{own.group}:twice," in counted
    traced = stethos("trace", "-e", event, program).stderr
    assert re.search(rf" {own.group}:twice\(.* amount=102\)", traced)
    assert f'"name":"{own.group}:twice"' in stethos("trace", "--json", "-e", event, program).stdout
    awkward = shutil.copy(program, tmp_path / "a b#c")
    assert record(stethos, awkward, "parse $retval:s", kind="uretprobe")[0][1] == {"retval": 767}
    assert "retval=767" in perf("script").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_one_run_probes_go_with_the_run(stethos, own, variants, number):
    program = own(variants("gcc -O2"))
    running = stethos.start("stat", "-e", f"uprobe:{program}:parse", "sleep", "60")
    wait_for(lambda: probes_on(program))
    stethos("probe", "-d", f"stethos_{running.pid}:*", status=1)
    assert probes_on(program)
    if number == signal.SIGKILL:  # first the child that would remove them
        with open(f"/proc/{running.pid}/task/{running.pid}/children") as children:
            os.kill(int(children.read().split()[0]), number)
    os.killpg(running.pid, number)
    running.finish(None)
    if number == signal.SIGKILL:
        wait_for(lambda: stethos("probe", "-l", "nothing") and not probes_on(program))
    assert probes_on(program) == []


def test_a_line_of_an_inlined_function_fires_once_in_every_copy(stethos, own, variants):
    program = own(variants("gcc -O2"))
    lines = stethos("probe", "-x", program, "-L", "twice").stdout.splitlines()
    assert lines[3] == "      2      USE(amount);" and len(lines) == 6
    seen = record(stethos, program, "twice:2 amount")
    assert [fields["amount"] for _, fields in seen] == [100, 101, 102, -1]


def test_cpp_names_work_as_they_are_listed(stethos, own, build):
    program = own(build("probed.cc", "-O2", "-g"))
    names = stethos("probe", "-x", program, "-F", "*::*").stdout.splitlines()
    assert {"ns::f(int)", "ns::Box::get() const", "ns::Box::operator<<(int)"} < set(names)
    symbols = subprocess.check_output(["nm", "-C", program], text=True)
    for name in names:
        address = re.search(rf"^0+(\w+) \w (int )?{re.escape(name)}$", symbols, re.M)[1]
        (definition,) = definitions(stethos, program, name)
        assert re.fullmatch(rf"p:\w+/[a-zA-Z_]\w{{0,62}} \S+:0x{address}", definition)
    assert len(definitions(stethos, program, "ns::f")) == 2
    assert "_ZN2ns1fEi\n" in stethos("probe", "-x", program, "-F", "--no-demangle").stdout
    probes = ["ns::hidden value", "ns::f(char const*, long) text:string"]
    probes += ["ns::Box::get() const this->inherited", "ns::Box::operator() other.own"]
    seen = [fields for _, fields in record(stethos, program, *probes)]
    assert seen == [{"value": 1}, {"text_string": "a"}, {"inherited": 11}, {"own": 22}]


def test_rust_names_and_split_values(stethos, own, tmp_path):
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    (tmp_path / "shop.rs").write_text(
        "trait Weigh { fn weigh(&self, text: &str) -> usize; }\nstruct Cart { items: usize }\n"
        "impl Weigh for Cart {\n#[inline(never)]\nfn weigh(&self, text: &str) -> usize {\n"
        "self.items + text.len()\n}\n}\n"
        'fn main() { Cart { items: 4 }.weigh("abc"); }'
    )
    subprocess.run(["rustc", "-g", "shop.rs"], cwd=tmp_path, check=True)
    program = own(tmp_path / "shop")
    name = stethos("probe", "-x", program, "-F", "*::weigh").stdout.strip()
    assert name == "<shop::Cart as shop::Weigh>::weigh"
    ((_, fields),) = record(stethos, program, f"{name} self->items text.length")
    assert fields == {"items": 4, "length": 3}


def test_markers_have_their_arguments_and_semaphore(stethos, own, build):
    program = own(build(MARKERS, "-O2"))
    assert stethos("probe", "-x", program, "-F", "%*").stdout == "%sdt_shop:sale\n"
    assert definitions(stethos, program, "sdt_shop:sale")[0].startswith("p:sdt_shop/sale ")
    seen = record(stethos, program, "sale", kind="usdt")
    assert seen == [("sale", dict(arg1=-1, arg2=-3, arg3=5, arg4=77))]
    assert "Did you mean '%sale'" in stethos("probe", "-x", program, "-D", "%sal", status=1).stderr


def test_looking_around(stethos, variants, tmp_path):
    def look(*words):
        return stethos("probe", "-x", variants("gcc -O0"), *words).stdout

    assert look("-F", "--filter", "(f* | *y) & !frame*").split() == ["following", "forgets", "many"]
    lines = look("-L", "parse").splitlines()
    assert lines[0] == f"<parse@{WORKLOADS}/probed.c:0>" and lines[-1].endswith("  }")
    assert lines[1 + LOOP] == f"{LOOP:7}  {SOURCE[FIRST + LOOP - 1]}"
    for number in re.findall(r"^ +(\d+)  ", "\n".join(lines), re.M):
        assert look("-D", f"parse:{number}")
    assert len(look("-L", f"probed.c:{FIRST}+3").splitlines()) == 4
    assert look("-D", "parse;USE(i);*").split()[1] == look("-D", f"parse:{LOOP}").split()[1]
    assert look("-D", "parse: length") == look("-D", "parse length")
    assert "\t\tsize_t\ti\n" in look("-V", f"parse:{LOOP}")
    assert "\ti\n" not in look("-V", "parse") and "counter" not in look("-V", "parse")
    assert "\t\tint\tcounter\n" in look("-V", "parse", "--externs")
    ranges = stethos("probe", "-x", variants("gcc -O2"), "-V", "parse", "--range").stdout
    assert re.search(r"\[INV\]\tint\ttotal\t@<parse\+\[\d+-\d+", ranges)

    # Sources that have moved, and were saved on another system.
    (tmp_path / "probed.c").write_bytes(("\ufeff" + "\r\n".join(SOURCE)).encode())
    assert look("-L", "parse", "-s", tmp_path).splitlines()[1:] == lines[1:]


def test_sources_are_read_as_for_annotate(stethos, build, variants, tmp_path):
    (tmp_path / "probed.c").write_bytes("\r".join(SOURCE).encode())
    listed = stethos("probe", "-x", variants("gcc -O0"), "-L", "parse", "-s", tmp_path).stdout
    assert listed.splitlines()[1 + LOOP] == f"{LOOP:7}  {SOURCE[FIRST + LOOP - 1]}"
    program = build('#line 1 "/proc/self/status"\nint main(void) {}', "-g")
    result = stethos("probe", "-x", program, "-L", "main")
    assert "cannot read /proc/self/status" in result.stderr and "Name:" not in result.stdout


def test_a_return_probe_is_blamed_for_the_stacks_that_it_cuts(stethos, own, build):
    source = """__attribute__((noipa)) void spin(void) { for (volatile int i = 0; i < 1e8; i++); }
        int main(void) { spin(); return 0; }"""
    program = own(build(source, "-O1"))
    said = stethos("record", "-g", "-e", f"cpu-clock:u,uretprobe:{program}:spin", program).stderr
    assert "a return probe hides the callers" in said
    assert "[truncated];[uprobes];spin " in stethos("collapse").stdout


def test_a_result_outside_the_register_is_warned_of(stethos, build):
    program = build("double half(int n) { return n / 2.0; } int main(void) {}", "-g")
    assert "returns a double" in stethos("probe", "-x", program, "-D", "half%return $retval").stderr
    assert stethos("probe", "-x", program, "-D", "main%return $retval").stderr == ""


def test_a_library_is_found_by_name_with_its_debug_package(stethos):
    found = stethos("probe", "-x", "libc", "--no-inlines", "-D", "malloc bytes")
    assert re.fullmatch(r"p:probe_libc/malloc /\S+/libc.so.6:0x\w+ bytes=%\w+:x64\n", found.stdout)
    chosen = stethos("probe", "-x", "libc", "--no-inlines", "-D", "strlen")
    assert "only chooses code" in chosen.stderr


@pytest.mark.parametrize(
    "probe, message",
    [
        ("prase", "Did you mean 'parse'"),
        ("parse lenght", "In scope there: request, length, text, sign, total"),
        ("parse request->hand", "It has size, handle, path, next, grid, unused"),
        ("parse request->grid[2]", "only 2 elements"),
        ("parse length:string", "holds no string"),
        ("parse length:u33", "not a type"),
        ("parse length->", "expected ->MEMBER"),
        ("parse $retval", "needs a probe on FUNCTION%return"),
        ("parse%return length", "is gone by the time"),
        ("forgets:4 early", "optimised out\n  It can be read at forgets:0"),
        ("parse:99", "These have: parse:"),
        ("probed.c:2", "The nearest line"),
        ("probd.c:20", "Did you mean 'probed.c'"),
        ("parse+1", "middle of an instruction"),
        ("parse+9999", "has only"),
        ("twice%return", "inlined everywhere"),
        ("a-b=parse", "cannot name an event"),
        ("stethos_1:a=parse", "kept for the probes of one run"),
        ("parse:1%return", "takes one of"),
        ("", "expected a function"),
    ],
)
def test_mistakes_are_explained(stethos, variants, probe, message):
    assert message in stethos("probe", "-x", variants("gcc -O2"), "-D", probe, status=1).stderr


def test_what_is_missing_is_named(stethos, unprivileged, build, variants, tmp_path):
    bare = build("probed.c", "-O2")
    assert definitions(stethos, bare, "parse %di")
    assert "Build it with -g" in stethos("probe", "-x", bare, "-D", "parse length", status=1).stderr
    assert (
        "not an ELF file" in stethos("probe", "-x", WORKLOADS / "probed.c", "-F", status=1).stderr
    )
    narrow = stethos("probe", "-x", variants("gcc -m32"), "-D", "parse request->size", status=1)
    assert "a 32-bit pointer in memory" in narrow.stderr
    split = stethos(
        "probe", "-x", variants("gcc -gsplit-dwarf"), "-D", f"probed.c:{FIRST + END}", status=1
    )
    assert "without -gsplit-dwarf" in split.stderr
    assert "only one of" in stethos("probe", "-l", "-F", status=129).stderr
    assert "not a filter" in stethos("probe", "-F", "(a", status=129).stderr
    many = stethos("probe", "-x", variants("gcc -O2"), "--max-probes", 2, "-D", "*", status=1)
    assert "the limit is 2" in many.stderr
    assert "need root" in unprivileged("probe", "-x", bare, "parse", status=1).stderr
    for words, kind in ((["vfs_read"], "kprobes"), (["-x", bare, "parse"], "uprobes")):
        refused = stethos("probe", *words, env={"TRACEFS_PATH": tmp_path}, status=1)
        assert f"this kernel has no {kind}" in refused.stderr
