"""Reading flame graphs and heat maps. Parsing fails unless the SVG is well-formed."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def part(svg, name):
    return ElementTree.fromstring(svg).find(f".//*[@id='{name}']")


@dataclass
class Box:
    name: str
    amount: str
    x: float
    y: float
    width: float
    colour: tuple

    @property
    def hue(self):
        return ("red", "green", "blue")[self.colour.index(max(self.colour))]


def frames(svg):
    """A flame graph's boxes, left to right and callers first."""
    found = []
    for group in part(svg, "frames"):
        name, amount = re.fullmatch(r"(.*) \((.*)\)", group[0].text, re.S).groups()
        place = (float(group[1].get(key)) for key in ("x", "y", "width"))
        found.append(Box(name, amount, *place, tuple(bytes.fromhex(group[1].get("fill")[1:]))))
    return found


def by_name(svg):
    return {box.name: box for box in frames(svg)}


def cells(svg):
    """A heat map's {(times, values): count}, in the words of its tooltips."""
    found = (re.match(r"(.*?), (.*?): ([\d,]+) ", cell[0].text) for cell in part(svg, "cells"))
    return {(each[1], each[2]): int(each[3].replace(",", "")) for each in found}
