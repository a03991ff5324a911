"""flame on folded stacks: its options, comparisons, and the picture in a browser."""

import random

import pytest

from support.pictures import SVG, by_name, frames, part

STACKS = "main;parse;read_[k] 30\nmain;draw 60\nmain;parse 9\nmain;tiny 1\n"


def flame(stethos, text, *options, **how):
    return stethos("flame", *options, input=text.encode(errors="surrogateescape"), **how)


def test_boxes_are_as_wide_as_their_counts(stethos):
    boxes = frames(flame(stethos, STACKS, "--width", 1020).data)
    assert [(box.name, box.x, box.width + 1, box.amount) for box in boxes] == [
        ("all", 10, 1000, "100 samples, 100.00%"),
        ("main", 10, 1000, "100 samples, 100.00%"),
        ("draw", 10, 600, "60 samples, 60.00%"),
        ("parse", 610, 390, "39 samples, 39.00%"),
        ("read", 700, 300, "30 samples, 30.00%"),
        ("tiny", 1000, 10, "1 sample, 1.00%"),
    ]


def test_words_and_sizes(stethos):
    words = "--title <t> --subtitle s&s --notes n--n --countname us --factor 1000 --total 200"
    sizes = '--height 30 --fontsize 20 --fonttype "Odd" --minwidth 1% --bgcolors #102030'
    svg = flame(stethos, STACKS, *words.split(), *sizes.split()).data
    boxes, page = by_name(svg), part(svg, "page")
    assert (part(svg, "title").text, part(svg, "subtitle").text) == ("<t>", "s&s")
    assert b"<desc>n--n</desc>" in svg and part(svg, "paper").get("fill") == "#102030"
    assert (page.get("font-family"), page.get("font-size")) == ('"Odd"', "20")
    assert boxes["draw"].amount == "60,000 us, 30.00%" and "tiny" not in boxes
    assert boxes["main"].y - boxes["draw"].y == 30
    assert "--total" in flame(stethos, STACKS, "--total", 50).stderr


def test_inverted_reversed_and_in_order(stethos):
    boxes = by_name(flame(stethos, STACKS, "--inverted").data)
    assert boxes["all"].y < boxes["main"].y < boxes["draw"].y

    def names(text, *options):
        return " ".join(box.name for box in frames(flame(stethos, text, *options).data)[1:])

    assert names("a;x 1\nb;x 1\n", "--reverse") == "x a b"
    assert names("m;z 1\nm;a 1\nm;a;b 1\nm 1\nm;a 1\n", "--flamechart") == "m z a b a"
    assert names("m;z 1\nn;z 1\nm;a 1\n", "--flamechart", "--reverse") == "z m n a m"


def test_a_recording_makes_a_chart(stethos, build):
    stethos("record", "-g", build("known_split.c", "-O2", "-g"), 60)
    text = stethos("script").data
    charts = [
        stethos("flame", "--flamechart", "--minwidth", 0, **how) for how in ({}, {"input": text})
    ]
    places = [
        [(box.x, box.y) for box in frames(chart.data) if box.name == "sixty"] for chart in charts
    ]
    assert len(places[0]) > 1 and [x for x, _ in places[0]] == [x for x, _ in places[1]]


def test_colours_follow_names_and_palettes(stethos):
    usual = by_name(flame(stethos, STACKS).data)
    assert (
        by_name(flame(stethos, "other;draw 1\n", "--hash").data)["draw"].colour
        == usual["draw"].colour
    )
    assert (usual["draw"].hue, usual["read"].hue) == ("red", "blue")
    for palette, hue in {
        "hot": "red",
        "mem": "green",
        "io": "blue",
        "purple": "blue",
    }.items():
        assert by_name(flame(stethos, STACKS, "--color", palette).data)["draw"].hue == hue
    java = by_name(flame(stethos, "main;java/io/File:::read;-- 1\n", "--colors=java").data)
    assert (java["main"].hue, java["java/io/File:::read"].hue) == ("red", "green")
    assert max(java["--"].colour) - min(java["--"].colour) < 10
    assert "wakeup" in flame(stethos, STACKS, "--colors", "nice", status=129).stderr


def test_a_palette_file_keeps_colours(stethos, tmp_path):
    (tmp_path / "palette.map").write_text("draw->rgb(1,2,3)\n")
    first = by_name(flame(stethos, STACKS, "--cp").data)
    second = by_name(flame(stethos, STACKS + "new 50\n", "--cp", "--colors", "mem").data)
    assert first["draw"].colour == (1, 2, 3) and second["parse"].colour == first["parse"].colour
    assert second["new"].hue == "green"


def test_a_comparison_is_red_where_it_grew(stethos, tmp_path):
    (tmp_path / "before").write_text("main;draw 20\nmain;parse;read_[k] 50\nmain;gone 30\n")
    (tmp_path / "after").write_text(STACKS)
    svg = stethos("flame", "--diff", "before", "after").data
    assert stethos("flame", input=stethos("collapse", "--diff", "before", "after").data).data == svg
    boxes = by_name(svg)
    assert (boxes["draw"].hue, boxes["read"].hue) == ("red", "blue")
    assert boxes["parse"].amount == "39 samples, 39.00%; -11.00%, itself +9.00%"
    assert "30.0% of the baseline" in part(svg, "subtitle").text
    negated = by_name(stethos("flame", "--negate", "--diff", "before", "after").data)
    assert negated["draw"].hue == "blue"


def test_a_swapped_comparison_says_what_happened(stethos, tmp_path):
    (tmp_path / "before").write_text("main;draw 20\nmain;parse 80\n")
    (tmp_path / "after").write_text("main;draw 50\nmain;parse 25\nmain;new 25\n")
    svg = stethos("flame", "--negate", "--diff", "after", "before").data
    draw = by_name(svg)["draw"]
    assert (draw.hue, draw.amount) == ("red", "20 samples, 20.00%; +30.00%, itself +30.00%")
    assert part(svg, "subtitle").text == (
        "red grew, blue shrank; widths are the earlier profile's; "
        "25.0% of the later one is in stacks that are new"
    )


def test_scaling_the_baseline_rounds_nothing(stethos, tmp_path):
    same = "".join(f"main;f{i} 1\n" for i in range(999))
    (tmp_path / "before").write_text(same + "main;extra 1\n")
    (tmp_path / "after").write_text(same)
    boxes = by_name(stethos("flame", "-n", "--diff", "before", "after").data)
    assert boxes["all"].amount.endswith("+0.00%") and "; +0.00%" in boxes["main"].amount
    assert "drops 100%" in stethos("collapse", "-n", "--diff", "before", "after").stderr


def test_folded_nanoseconds_are_not_called_samples(stethos, build):
    stethos("record", "-g", "-e", "cpu-clock", build("known_split.c", "-O2", "-g"), 20)
    text = stethos("collapse").stdout
    total = sum(int(line.split()[-1]) for line in text.splitlines())
    svg = flame(stethos, text).data
    assert by_name(svg)["all"].amount == f"{total:,} units, 100.00%"
    assert "nanoseconds" in part(svg, "subtitle").text


def test_counts_of_nothing_are_an_error(stethos):
    assert "count of 0" in flame(stethos, "a;b 0\n", status=1).stderr


def test_a_huge_profile_is_pruned_to_what_can_be_seen(stethos):
    pick = random.Random(1).randrange
    deep = ";".join(f"deep{i}" for i in range(3000))
    lines = [f"main;f{pick(30)};g{pick(30)};h{i} 1" for i in range(200_000)]
    lines += [f"top{i};{deep} {50 + i}" for i in range(20)]
    svg = flame(stethos, "\n".join(lines)).data
    groups = list(part(svg, "frames"))
    assert len(svg) < 6e6 and 20_000 < len(groups) <= 25_000
    assert groups[0].find(f"{SVG}title").text == "all (201,190 samples, 100.00%)"


# ---- In a browser


def box(name):
    return f'#frames g:has(> title:text-matches("^{name} ")) rect'


@pytest.fixture
def show(stethos, browser, tmp_path):
    def show(text, *options):
        flame(stethos, text, "-o", "flame.svg", *options)
        browser.open(tmp_path / "flame.svg")

    return show


@pytest.mark.parametrize("options", [[], ["--inverted"]])
def test_a_click_zooms_and_the_pointer_tells(show, browser, options):
    show(STACKS, "--nametype", "Step:", *options)
    widths = """return page.$$eval("#frames g", (groups) => groups.map((group) =>
        Math.round(group.children[1].getBoundingClientRect().width / 12.6)))"""
    assert browser(widths) == [100, 100, 60, 39, 30, 1]
    browser("await page.click(box)", box=box("parse"))
    assert browser(widths) == [100, 100, 0, 100, 77, 0]
    assert browser('return page.textContent("#details")') == "Step: parse (39 samples, 39.00%)"
    browser('await page.click("#unzoom"); await page.click(box)', box=box("tiny"))
    assert browser('return page.textContent("#frames g:last-child text")') == "tiny"
    browser('await page.keyboard.press("Escape")')
    assert browser(widths) == [100, 100, 60, 39, 30, 1]


def test_brackets_in_the_unit_are_no_part_of_a_name(show, browser):
    show("main;work (old) 5\n", "--countname", "time (ms)")
    captions = browser('return page.locator("#frames text").allTextContents()')
    assert captions == ["all", "main", "work (old)"]


def test_search_counts_each_sample_once_and_names_stay_text(show, browser):
    show(STACKS + "</script><script>alert(1)</script>]]>\x1b\udcff 100\n")
    search = """await page.evaluate((text) => { window.prompt = () => text; }, text);
        await page.keyboard.press("/");
        return [await page.textContent("#matched"), await page.locator(".match").count()]"""
    assert browser(search, text="parse|read") == ["Matched: 19.5%", 2]
    assert browser(search, text="alert(") == ["Matched: 50.0%", 1]


def test_a_tall_picture_opens_at_its_root_with_its_controls_in_sight(show, browser):
    show(STACKS + ";".join(f"deep{i}" for i in range(300)) + " 1\n")
    tops = """return page.evaluate(() => ["#title", "#frames rect", "#foot"].map((selector) =>
        document.querySelector(selector).getBoundingClientRect().top))"""
    title, root, foot = browser(tops)
    assert 0 <= title < root < foot < 800
    browser(
        """await page.evaluate(() => new Promise((done) => {
            scrollTo(0, 1000);
            requestAnimationFrame(() => requestAnimationFrame(done));
        }))"""
    )
    now = browser(tops)
    assert (now[0], now[2]) == pytest.approx((title, foot), abs=1) and now[1] > 800


SEARCH = """await page.evaluate((text) => { window.prompt = () => text; }, text);
    await page.keyboard.press("/");
    return page.textContent("#matched")"""


def test_text_that_is_in_a_name_is_searched_for_as_it_is(show, browser):
    names = {"A::operator()": 10, "A::operator[]": 5, "operator new": 15, "[sleeping]": 58}
    show("".join(f"main;{name} {n}\n" for name, n in names.items()) + "main;a.b 2\nmain;aXb 10\n")
    shares = {"operator()": 10, "operator[]": 5, "[sleeping]": 58, "a.b": 2, "a::operator()": 10}
    shares |= {"^a.b$": 12, "new|aXb": 25, "[unknown]": 0, "main()": 0, "AXB": 0}
    for text, share in shares.items():
        assert browser(SEARCH, text=text) == f"Matched: {share:.1f}%", text


def test_the_address_keeps_the_zoom_and_the_search(show, browser):
    state = """return [await page.textContent("#matched"), await page.$$eval("#frames g", (all) =>
        all.filter((group) => !group.style.display).map((group) =>
            group.firstChild.textContent.split(" ")[0]).join(" "))]"""
    everything = "all main draw read parse read tiny"
    show(STACKS + "main;draw;read 100\n")
    browser("await page.locator(box).last().click()", box=box("read"))
    browser(SEARCH, text="p&e#|read")
    address = browser("await page.reload(); return page.url()")
    assert browser(state) == ["Matched: 65.0%", "all main parse read"]
    back = """await page.evaluate(() => new Promise((done) => {
        addEventListener("popstate", () => done()); history.back(); }))"""
    browser(back)
    assert browser(state) == ["", "all main parse read"]
    browser(back)
    assert browser(state) == ["", everything]

    # In a picture that is drawn again, it finds the same function, or none.
    for text, shown in (("a 5\nb;read 1\n", "all b read"), ("a 5\nb 1\n", "all a b")):
        show(text)
        browser("await page.goto(address)", address=address)
        assert browser(state)[1] == shown


WAITING = "app;serve;work 10\napp;serve;read;[sleeping] 85\napp;serve;work;[waiting for CPU] 5\n"


def test_running_shows_inside_a_frame_that_mostly_waits(show, browser):
    show(WAITING)
    parts = """return page.$$eval(box, (rects) => rects.map((rect) =>
        [rect.getAttribute("fill"), rect.getBoundingClientRect().width]))"""
    for _ in ("whole", "zoomed"):
        for name, share in (("serve", 0.1), ("work", 2 / 3)):
            (waits, whole), (runs, running) = browser(parts, box=box(name))
            assert running / whole == pytest.approx(share, abs=0.005)
            assert waits[5:] > waits[1:3] and runs[1:3] > runs[5:]  # violet and orange
        browser("await page.locator(box).last().click()", box=box("serve"))
    keys = browser('return page.locator("#legend text").allTextContents()')
    assert keys == ["running", "waiting", "asleep", "ready for a CPU"]


def test_waiting_is_told_from_running_when_stacks_are_reversed(stethos):
    svg = flame(stethos, WAITING, "--reverse").data
    serving = [box for box in frames(svg) if box.name == "serve"]
    assert [box.hue for box in serving] == ["blue", "blue", "red"]
    assert [box.amount.split("; ")[1][:4] for box in serving] == ["100%", "100%", "0% o"]
    assert part(svg, "legend") is not None and part(flame(stethos, STACKS).data, "legend") is None
