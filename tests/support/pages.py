"""The page that view writes, as a reader uses it."""

import re

LABELS, AXIS, ROW = 190, 22, 19  # pixels of the timeline's labels and axis, and of a frame


class Page:
    def __init__(self, browser, path, fragment):
        self.run = browser
        browser("await page.setViewportSize({ width: 1280, height: 800 })")
        browser.open(path, fragment)
        self.wait()

    def wait(self):
        self.run('await page.waitForSelector("#loading", { state: "detached" })')

    def text(self, selector):
        return " ".join(self.texts(selector))

    def texts(self, selector):
        found = self.run("return page.locator(selector).allInnerTexts()", selector=selector)
        return [" ".join(text.split()) for text in found]

    def click(self, selector):
        self.run("await page.locator(selector).first().click()", selector=selector)

    def press(self, *keys):
        self.run("for (const key of keys) await page.keyboard.press(key)", keys=keys)

    def choose(self, menu, label):
        self.run("await page.selectOption(menu, { label })", menu=menu, label=label)

    def point(self, pane, *places, click=False):
        """Hovers over a place in a canvas, clicks on it, or drags from it to a second."""
        self.run(
            """const box = await page.locator(`${pane} canvas`).boundingBox();
               const move = ([x, y]) => page.mouse.move(box.x + x, box.y + y, { steps: 2 });
               await move(places[0]);
               if (click) await page.mouse.down();
               await move(places.at(-1));
               if (click) await page.mouse.up();""",
            pane=pane,
            places=places,
            click=click or len(places) > 1,
        )

    def drag_time(self, start, end):
        """Over shares of the timeline."""
        width = self.run('return page.locator("#timeline").evaluate((e) => e.clientWidth)') - LABELS
        self.point("#timeline", *((LABELS + width * at, AXIS + 9) for at in (start, end)))

    def frame(self, depth, x=12, click=False):
        """The name and the total share in the tooltip of a box of the graph."""
        self.point("#graph", (x, 17 + ROW * depth), click=click)
        return self.text("#tip h3"), float(re.search(r"([\d.]+)%", self.text("#tip"))[1])

    def depth_of(self, name):
        return next(depth for depth in range(12) if self.frame(depth)[0] == name)

    def table(self):
        """{function: (self, total)} in per cent, in the table's order."""
        self.press("3")
        while self.texts("#functions > button"):
            self.click("#functions > button")
        rows = [
            re.findall(r"([\d.]+)% .*?([\d.]+)% (\S+)", row)[0] for row in self.texts("tbody tr")
        ]
        return {name: (float(own), float(total)) for own, total, name in rows}

    def changes(self, selector):
        """The changes in a panel, in points."""
        texts = self.texts(f"{selector} :is(.more, .less)")
        return [float(text.replace("−", "-")) for text in texts]

    def back(self):
        self.run("await page.goBack()")

    def resize(self, width):
        self.run(
            """await page.setViewportSize({ width, height: 800 });
               const frame = () => page.evaluate(() => new Promise(requestAnimationFrame));
               await frame(), await frame();""",
            width=width,
        )

    def evaluate(self, expression):
        return self.run("return page.evaluate(expression)", expression=expression)

    def samples(self):
        return int(re.search(r"([\d,]+) samples? of", self.text("#details"))[1].replace(",", ""))

    def url(self):
        return self.run("await page.waitForTimeout(300); return page.url()")

    def chosen_times(self):
        """The chosen range as the value of --time."""
        return self.text("#details .option").split()[1]

    def pixel(self, pane, x, y):
        return self.run(
            """return page.locator(`${pane} canvas`).evaluate((canvas, [x, y]) =>
                   [...canvas.getContext("2d").getImageData(x, y, 1, 1).data], [x, y])""",
            pane=pane,
            x=x,
            y=y,
        )
