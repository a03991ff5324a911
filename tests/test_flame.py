"""collapse and flame."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

from support.pictures import SVG
from support.profiles import NOT_SAMPLED, THREADS, folded, report, shown_share


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-g")


def boxes(svg):
    """{function: per cent} from the tooltips. Parsing fails unless the file is well-formed."""
    tips = [title.text for title in ElementTree.fromstring(svg).iter(f"{SVG}title")]
    found = [re.fullmatch(r"(.*) \(.*, ([\d.]+)%\)", tip, re.S) for tip in tips]
    shares = {}
    for each in filter(None, found):
        shares[each[1]] = shares.get(each[1], 0) + float(each[2])
    return shares


@pytest.mark.sampled
def test_one_command_from_program_to_picture(stethos, split, tmp_path):
    stethos("flame", "--", split, 300)
    assert [path.name for path in tmp_path.iterdir()] == ["flame.svg"]
    svg = (tmp_path / "flame.svg").read_text()
    shares = boxes(svg)
    sampled = 1 - shares.get(NOT_SAMPLED, 0) / 100
    assert shares["main"] / sampled > 98 and shares["sixty"] / sampled == pytest.approx(60, abs=4)
    assert not re.search(r"""(href|src)=["']\w+:""", svg)


def test_graph_stacks_and_report_agree(stethos, split):
    stethos("record", "-g", split, 60)
    stacks, shares = folded(stethos("collapse").stdout), boxes(stethos("flame").data)
    rows = {row["symbol"]: row for row in report(stethos, "-g", "none")["events"][0]["rows"]}
    for function in ("main", "sixty", "thirty", "ten"):
        assert shown_share(stacks, function) == pytest.approx(rows[function]["children"]["percent"])
        assert shares[function] == pytest.approx(shown_share(stacks, function), abs=0.01)


def test_input_is_the_named_file_then_standard_input_then_perf_data(stethos, build, tmp_path):
    threads = build(THREADS, name="threads")
    for name in ("named", "given", "perf.data"):
        stethos("record", "-g", "-o", name, threads, f"20={name}")
    (tmp_path / "empty").touch()

    def chosen(command, *options, **how):
        text = stethos(command, *options, **how).stdout
        return [name for name in ("named", "given", "perf.data") if re.search(f"{name}[; ]", text)]

    for command in ("collapse", "flame"):
        assert chosen(command) == ["perf.data"]
        assert chosen(command, stdin=(tmp_path / "empty").open()) == ["perf.data"]
        assert chosen(command, stdin=(tmp_path / "given").open()) == ["given"]
        assert chosen(command, input=(tmp_path / "given").read_bytes()) == ["given"]
        assert chosen(command, "-i", "named", stdin=(tmp_path / "given").open()) == ["named"]


def test_a_commands_output_is_not_mixed_with_the_picture(stethos, split, tmp_path):
    result = stethos("flame", "--", "sh", "-c", f"echo hi; {split} 10", stdout=subprocess.PIPE)
    assert result.stdout == "hi\n" and "sixty" in boxes((tmp_path / "flame.svg").read_bytes())


def test_hostile_names_stay_text(stethos, build):
    hostile = ["</script>&\"'", "\x1b[2J", "\udcff]]>", "[NET 0]", "a;b"]
    stethos("record", "-g", build(THREADS, name="threads"), *(f"20={name}" for name in hostile))
    assert {"</script>&\"'", "[NET 0]"} <= set(boxes(stethos("flame").data))
    for view in ("report", "script", "collapse"):
        assert "\x1b" not in stethos(view).data.decode()
    stacks = folded(stethos("collapse").stdout)
    assert stacks.total() == report(stethos)["events"][0]["period"]
    assert len({stack[0] for stack in stacks} - {"threads"}) == len(hostile)


def test_no_samples_is_an_error_not_an_empty_picture(stethos, tmp_path):
    (tmp_path / "flame.svg").write_text("precious")
    assert "no samples" in stethos("flame", "-c", 10**12, "--", "true", status=1).stderr
    assert (tmp_path / "flame.svg").read_text() == "precious"
