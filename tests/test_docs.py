"""The examples in the README, docs/ and --help use real flags, and links lead somewhere."""

import itertools
import re

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"`stethos ([^`]+)`|(?:^ *|^\$ |sudo |[|&] )stethos ([a-z].*)", re.M)
CODE = re.compile(r"^```.*?^```|^    [^\n]*|`[^`]+`", re.M | re.S)
ANOTHER_PROGRAM = {"--", "|", "\\|", "&&", "#", "node"}
MISTAKE = re.compile("unknown option|is ambiguous|is not supported|needs two dashes")


def mistakes(stethos, code):
    """Runs nothing: each flag is tried alone, with a --help to take as its value and a spare."""
    found = []
    for quoted, typed in EXAMPLE.findall(code):
        line = re.sub(r"'[^']*'", "TEXT", quoted or typed).split()
        words = list(itertools.takewhile(lambda word: word not in ANOTHER_PROGRAM, line))
        if words[0].startswith("-"):
            continue
        names = [word for word in words if re.fullmatch("[a-z][a-z-]*", word)]
        command = re.match("stethos (.*?):", stethos("help", *words).stdout)[1].split()
        command = names[:3] if command == ["bench"] else command
        for flag in (word for word in words if re.match(r"--?[a-zA-Z]", word)):
            answer = stethos(*command, flag, "--help", "--help", status=None).stderr
            if MISTAKE.search(answer):
                found.append(f"{' '.join(line)}: {answer}")
    return found


def test_a_wrong_flag_is_noticed(stethos):
    assert len(mistakes(stethos, "stethos sched latency --sort max --nonsense -- app --its")) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples(stethos, page):
    assert not mistakes(stethos, "\n".join(CODE.findall(page.read_text())))


def test_the_examples_of_the_man_pages(stethos, tmp_path):
    stethos("manual", ".")
    assert (tmp_path / "stethos-record.1").exists()
    for page in tmp_path.glob("*.1"):
        examples = page.read_text().split(".SH EXAMPLES")[1].split(".SH")[0]
        assert not mistakes(stethos, re.sub(r"\\&|\\", "", examples.replace(r"\(aq", "'")))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", CODE.sub(lambda code: code[0].replace("#", ""), page), re.M)
    names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target.read_text()), f"{path}#{anchor}"


def test_the_readme_links_every_command(stethos):
    commands = set(re.findall(r"^  ([a-z][\w-]+) +[A-Z][a-z]", stethos("--help").stdout, re.M))
    table = (ROOT / "README.md").read_text().split("## Documentation")[1]
    linked = set(re.findall(r"[\w-]+", " ".join(re.findall(r"\[(.*?)\]\(", table))))
    assert "record" in commands and commands <= linked
