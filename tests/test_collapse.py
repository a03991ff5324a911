"""collapse on text: what `perf script` prints, and stacks that are already folded."""

import gzip
import re

import pytest

from support.pictures import by_name, frames
from support.profiles import THREADS, folded, share

SCRIPT = """\
# ========
# cmdline : perf record -g app
#
pool 12  40/41 [002]     5.000100:        100 cycles:u:
\tffffffff81000010 do_read+0x10 ([kernel.kallsyms])
\t    7f0000001000 [unknown] (/lib/libc.so.6)
\t          401020 main+0x20 (/opt/my app (2)/app)

[NET 0]  40/42 [003]     6.000100:         20 cycles:u:
\t    7f0000002000 Lapp/Db;::get->Lapp/Row;::at(I)V+0x8 (/tmp/perf-40.map)
\t               0 [unknown] ([unknown])

pool 12  40/41 [002]     7.000100:          3 page-faults:
\t          401020 main+0x20 (/opt/my app (2)/app)

"""
FOLDED = """\
[NET 0];[unknown];app/Db:::get;app/Row:::at_[i] 20
pool 12;main;[libc.so.6];do_read 100
"""


def collapse(stethos, text, *options, **how):
    data = text if isinstance(text, bytes) else text.encode()
    return stethos("collapse", *options, input=data, **how)


# ---- The public corpus

FROM_PERL = [
    "cycles-instructions",
    "dd",
    "funcab-cmd",
    "iperf-pidtid",
    "js",
    "mirageos",
]
FROM_PERL += ["rust-dcpu", "vertx"]


def test_the_output_is_the_perl_scripts(stethos, shared):
    corpus = shared / "corpus/perf-script"
    cases = [(f"{name}.txt", [], f"{name}.folded") for name in FROM_PERL]
    cases += [(f"{name}.txt", ["--all"], f"{name}.all.folded") for name in FROM_PERL + ["java-1"]]
    cases += [
        ("example-perf-stacks.txt.gz", [], "example-perf-stacks.folded"),
        ("versioned-vmlinux.txt", ["--kernel"], "versioned-vmlinux.kernel.folded"),
    ]
    for source, options, expected in cases:
        result = stethos("collapse", *options, corpus / source)
        # The script gives a frame without a symbol a blank name, and we name it for its binary.
        lines = (corpus / expected).read_bytes().replace(b";  ", b";[libc-2.15.so] ")
        assert result.data == b"".join(sorted(lines.splitlines(True))), expected


def test_names_that_the_perl_script_cuts_are_whole(stethos, shared):
    corpus = shared / "corpus/perf-script"
    expected = (corpus / "cpp-std-function.folded").read_text().replace("operator;", "operator();")
    assert stethos("collapse", corpus / "cpp-std-function.txt").stdout == expected
    text = (corpus / "java-inline.txt").read_text() + "\n"
    assert collapse(stethos, text).stdout == (corpus / "java-inline.folded").read_text()


def test_every_text_in_the_corpus_is_understood(stethos, shared):
    for path in (shared / "corpus/perf-script").glob("*.txt"):
        result = stethos("flame", path)
        assert len(frames(result.data)) > 2, path
        assert "that are not" not in result.stderr, path
        assert ("that is not" in result.stderr) <= ("intel-pt" in path.name), path


def test_every_folded_file_keeps_its_total(stethos, shared):
    for path in (shared / "corpus/folded").iterdir():
        text = path.read_text("utf-16" if "utf16" in path.name else "utf-8")
        total = sum(map(float, re.findall(r" ([\d.]+)\r?$", text, re.M)))
        result = stethos("flame", path)
        shown = frames(result.data)[0].amount.split()[0].replace(",", "")
        assert float(shown) == pytest.approx(total), path
        assert bool(result.stderr) == (path.name == "bad-lines.folded"), path


def test_differences_are_the_perl_scripts(stethos, shared):
    corpus = shared / "corpus/folded"
    for options, suffix in (([], ""), (["-n"], "-normalize"), (["-s"], "-strip-hex")):
        files = (corpus / "diff-before.folded", corpus / "diff-after.folded")
        expected = (corpus / f"diff-result{suffix}.folded").read_text().splitlines()
        assert stethos("collapse", *options, "--diff", *files).stdout.splitlines() == sorted(
            expected
        )


# ---- Script text


@pytest.mark.parametrize(
    "text",
    [
        SCRIPT,
        SCRIPT.replace("\n", "\r\n"),
        SCRIPT.replace("\t", "        "),
        SCRIPT.replace("\n\n", "\n"),
        SCRIPT.replace("app)\n", "app)\n  app.c:7\n"),
        SCRIPT.encode("utf-16"),
        gzip.compress(b"\xef\xbb\xbf" + SCRIPT.encode()),
    ],
    ids="plain crlf spaces no-blank-lines srcline utf-16 gzip".split(),
)
def test_script_text_as_it_is_saved(stethos, text):
    result = collapse(stethos, text)
    assert result.stdout == FOLDED
    assert result.stderr.count("\n") == 1 and "page-faults" in result.stderr


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--pid", "pool 12-40;main;[libc.so.6];do_read 100"),
        ("--tid --kernel", "pool 12-40/41;main;[libc.so.6];do_read_[k] 100"),
        ("--addrs", "pool 12;main;[libc.so.6 <7f0000001000>];do_read 100"),
        ("--srcline", "pool 12;main:app.c:7;[libc.so.6];do_read 100"),
        ("--max-stack 1", "pool 12;do_read 100"),
        ("--event-filter page-faults", "pool 12;main 3"),
        ("--jit --tid=42", "[NET 0];[unknown];app/Db:::get_[j];app/Row:::at_[i] 20"),
        ("--no-inline --cpu 3", "[NET 0];[unknown];app/Db:::get 20"),
        ("--time 5.5,", "[NET 0];[unknown];app/Db:::get;app/Row:::at_[i] 20"),
    ],
)
def test_labels_and_filters(stethos, options, expected):
    text = SCRIPT.replace("app)\n", "app)\n  app.c:7\n")
    assert collapse(stethos, text, *options.split()).stdout.splitlines()[-1] == expected


@pytest.mark.parametrize(
    "name, parameters",
    [
        ("std::function<void (int)>::operator()", "(int) const"),
        ("run(int)::{lambda(char)#1}::operator()", "(char) const"),
        ("(anonymous namespace)::Ptr::operator->", "()"),
        ("operator<< <Log>", "(Log&, int)"),
        ("net/http.(*Client).Do", ""),
        ("<[u8; 2] as Map<fn(u8) -> (u8, u8)>>::next", ""),
    ],
)
def test_a_name_loses_only_its_parameters(stethos, name, parameters):
    text = f"app 1 2.5: cycles:\n\t10 {name}{parameters}+0x4 (/app)\n\n"
    assert collapse(stethos, text).stdout == f"app;{name.replace(';', ':')} 1\n"
    assert list(by_name(stethos("flame", input=text.encode()).data)) == [
        "all",
        "app",
        name,
    ]


def test_damage_is_counted_and_a_cut_stack_left_out(stethos):
    text = SCRIPT.replace("\n[NET", "\nWarning: lost chunks\nCheck IO\n[NET")
    said = collapse(stethos, text).stderr
    assert "skipped 2 lines" in said and "first is line 9" in said
    result = collapse(stethos, SCRIPT[: SCRIPT.index("\t               0")])
    assert result.stdout == FOLDED.splitlines(True)[1] and "last sample" in result.stderr


# ---- Recordings and their text


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    path = tmp_path_factory.mktemp("collapse") / "split.data"
    program = build("known_split.c", "-O2", "-g")
    with runners("stethos", path.parent) as stethos:
        stethos("record", "-g", "--all-user", "-o", path, program, 100)
    return path


def test_a_recording_folds_as_its_text_does(stethos, recorded):
    text = stethos("script", "-i", recorded, "-F", "+pid").data
    for options in ([], ["--tid"], ["--no-inline"]):
        direct = folded(stethos("collapse", recorded, *options).stdout)
        assert folded(collapse(stethos, text, *options).stdout) == direct
    stacks = collapse(stethos, text).data
    assert "sixty" in by_name(stethos("flame", input=stacks).data)


@pytest.mark.parametrize("fields", ["comm,tid,period,event,ip,sym", "comm,ip,sym,dso", "-time"])
def test_text_with_fewer_fields(stethos, recorded, fields):
    result = collapse(stethos, stethos("script", "-i", recorded, "-F", fields).data)
    whole = folded(stethos("collapse", recorded).stdout)
    assert share(folded(result.stdout), "sixty") == pytest.approx(share(whole, "sixty"))
    assert result.stderr == "" and {stack[0] for stack in folded(result.stdout)} == {
        stack[0] for stack in whole
    }


def test_inlined_calls_and_lines_are_found_in_the_binaries(stethos, recorded):
    def from_main(text):
        stacks = {stack: weight for stack, weight in folded(text).items() if "spin" in stack[-1]}
        return sorted((stack[-3:], weight) for stack, weight in stacks.items())

    bare = stethos("script", "-i", recorded, "--no-inline").data
    assert not from_main(collapse(stethos, bare).stdout)
    for options in ([], ["--context"]):
        direct = from_main(stethos("collapse", recorded, *options).stdout)
        assert direct == from_main(collapse(stethos, bare, "--inline", *options).stdout)
    assert re.fullmatch(r"spin:known_split\.c:\d+", direct[0][0][-1])


@pytest.mark.parametrize("stacks", [["-g"], []])
def test_perfs_text_keeps_odd_thread_names_and_their_totals(stethos, perf, build, stacks):
    names = ["[NET 0]", "a b c", "pool 12"]
    perf(
        "record",
        *stacks,
        build(THREADS, name="threads"),
        *(f"15={name}" for name in names),
    )
    totals = []
    for text in (
        collapse(stethos, perf("script").data).stdout,
        stethos("collapse").stdout,
    ):
        lines = folded(text).items()
        totals.append([sum(n for stack, n in lines if stack[0] == name) for name in names])
    assert totals[0] == totals[1] and all(totals[0])


# ---- Folded stacks


@pytest.mark.parametrize(
    "text, expected",
    [
        ("b;c 1\na 2\nb;c\t3\nb.x 1\nb 1", "a 2\nb 1\nb.x 1\nb;c 4\n"),
        ("a 1\nb 0.25\na 0.1\nc 1e+06\n", "a 1.1\nb 0.25\nc 1000000\n"),
        ("pool 12 5\nmain 1\n", "main 1\npool 12 5\n"),
        ("a;b 1 2\na 0 7\n", "a 0 7\na;b 1 2\n"),
        ("f<[u8; 2]>;g 1\n", "f<[u8: 2]>;g 1\n"),
        ("a;  3\na;\x1b[2J\x00 1\n".rjust(90, "\n"), "a;  3\na;\\x1b[2J\\x00 1\n"),
    ],
    ids="summed fractions numbered-name two-counts rust-array odd-names".split(),
)
def test_folded_stacks_are_summed_and_sorted(stethos, text, expected):
    result = collapse(stethos, text)
    assert (result.stdout, result.stderr) == (expected, "")


def test_inputs_of_different_kinds_are_added_up(stethos, recorded, tmp_path):
    (tmp_path / "more.folded").write_text("other;f 0.5\n")
    expected = stethos("collapse", recorded).stdout.splitlines() + ["other;f 0.5"]
    for files in ([recorded, "more.folded"], ["more.folded", recorded]):
        assert stethos("collapse", *files).stdout.splitlines() == sorted(expected)


@pytest.mark.parametrize(
    "text, options, cause",
    [
        ("just some words\n", [], "has no stacks"),
        ("# only a comment\n", [], "has no stacks"),
        (b"\x00\x01\x02" * 50, [], "not a perf.data"),
        (b"\xff\xfea\x00\x00\xdc", [], "UTF-16"),
        (f"a {10 ** 18}\nb 1\n", [], "by line 2"),
        ("a 1\n", ["--pid"], "--pid does not apply"),
        (SCRIPT, ["--dsos", "app"], "--dsos does not apply"),
        (SCRIPT, ["-e", "instructions"], "cycles:u, page-faults"),
        (SCRIPT, ["--comms", "nobody"], "pass the filters"),
    ],
    ids=range(9),
)
def test_what_cannot_be_folded_is_refused(stethos, text, options, cause):
    result = collapse(stethos, text, *options, status=1)
    assert cause in result.stderr and result.stdout == ""


def test_empty_input_is_not_passed_over_in_silence(stethos, recorded, tmp_path):
    (tmp_path / "empty.folded").touch()
    assert "empty.folded is empty" in stethos("flame", "empty.folded", status=1).stderr
    (tmp_path / "perf.data").symlink_to(recorded)
    assert "standard input is empty" in collapse(stethos, "").stderr


def test_an_id_after_a_space_gets_the_right_spelling(stethos):
    assert "--tid=123" in stethos("collapse", "--tid", 123, status=1).stderr


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf16_keeps_characters_of_every_length(stethos, tmp_path, order):
    line = "a;\u00e9;\u4e2d\uffe5;\U0001f525\U0010fffd 3\n"
    (tmp_path / "text").write_bytes(("\ufeff" + line).encode(f"utf-16-{order}"))
    assert stethos("collapse", "text").data == line.encode()
