"""Reading OProfile's layouts."""

import re

from support.profiles import NOT_SAMPLED


def images(text):
    """{application: (samples, {image: samples})} of a summary with one column."""
    found = {}
    for indent, count, name in re.findall(r"^(\t?) *(\d+) +[\d.e-]+ (.+)$", text, re.M):
        if not indent:
            within = found.setdefault(name, (int(count), {}))[1]
        else:
            within[name] = int(count)
    return found


def symbols(text):
    """{name: samples} of a list of symbols without addresses, added up over applications.

    The row for time that was not sampled is left out.
    """
    found = {}
    for count, name in re.findall(r"^(\d+) +[\d.e-]+ .*?(\[not sampled]|\S+)$", text, re.M):
        if name != NOT_SAMPLED:
            found[name] = found.get(name, 0) + int(count)
    return found


def all_samples(text):
    """The samples of such a list, with that row: what its percentages are of."""
    return sum(map(int, re.findall(r"^(\d+) +[\d.e-]+ ", text, re.M)))


def details(text):
    """[(address, samples, line)] of `opreport -d -g`."""
    rows = re.findall(r"^  ([0-9a-f]{8,}) (\d+) +[\d.e-]+ +(.*)$", text, re.M)
    return [(int(address, 16), int(count), line) for address, count, line in rows]


def counted_lines(text):
    """[(samples, text)] of opannotate's lines that have samples."""
    rows = re.findall(r"^ *(\d+) +[\d.e-]+ :(.*)$", text, re.M)
    return [(int(count), rest) for count, rest in rows]
