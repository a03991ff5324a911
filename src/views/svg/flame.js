// Makes a flame graph zoom, search and fit its window.
"use strict";

(() => {
  const SIDE = 10;
  const LETTER_WIDTH = 7.22;

  /**
   * @typedef {object} Box
   * @property {SVGElement} group
   * @property {Element} rect
   * @property {Element} caption
   * @property {string} tip
   * @property {string} name
   * @property {number} start
   * @property {number} weight
   * @property {number} y
   */

  /** @param {string} id */
  const part = (id) => /** @type {Element} */ (document.getElementById(id));

  /** In depth-first order, so left to right and callers first. @type {Box[]} */
  const boxes = Array.from(part("frames").children, (element) => {
    const group = /** @type {SVGElement} */ (element);
    const [title, rect, caption] = Array.from(group.children);
    const tip = title.textContent ?? "";
    return {
      group,
      rect,
      caption,
      tip,
      name: tip.slice(0, tip.lastIndexOf(" (")),
      start: Number(group.dataset.x),
      weight: Number(group.dataset.w),
      y: Number(rect.getAttribute("y")),
    };
  });
  const boxOf = new Map(boxes.map((box) => [/** @type {Element} */ (box.group), box]));
  const all = boxes[0];
  let focus = all;
  let query = "";

  /** @param {Box} box @param {number} x @param {number} width */
  function place(box, x, width) {
    const room = Math.floor((width - 6) / LETTER_WIDTH);
    box.rect.setAttribute("x", x.toFixed(1));
    box.rect.setAttribute("width", width.toFixed(1));
    box.caption.setAttribute("x", (x + 3).toFixed(1));
    const cut = room < 3 ? "" : box.name.slice(0, room - 1) + "…";
    box.caption.textContent = box.name.length <= room ? box.name : cut;
  }

  function draw() {
    const page = Math.max(document.documentElement.getBoundingClientRect().width, 100);
    const scale = (page - 2 * SIDE) / focus.weight;
    for (const box of boxes) {
      const offset = box.start - focus.start;
      const overlaps = offset < focus.weight && offset + box.weight > 0;
      const below = box.y > focus.y;
      box.group.style.display = overlaps ? "" : "none";
      box.group.classList.toggle("below", below);
      if (overlaps && below) place(box, SIDE, page - 2 * SIDE);
      else if (overlaps) place(box, SIDE + offset * scale, box.weight * scale);
    }
    for (const id of ["title", "subtitle"]) part(id).setAttribute("x", String(page / 2));
    for (const id of ["search", "matched"]) part(id).setAttribute("x", String(page - SIDE));
    part("unzoom").textContent = focus === all ? "" : "Reset zoom";
  }

  /** A regular expression if the text is one, and otherwise the text. @param {string} text */
  function matcherOf(text) {
    try {
      const pattern = new RegExp(text, text === text.toLowerCase() ? "i" : "");
      return (/** @type {string} */ name) => pattern.test(name) || name.includes(text);
    } catch {
      return (/** @type {string} */ name) => name.includes(text);
    }
  }

  /** @param {string} text */
  function search(text) {
    const matches = matcherOf(text);
    let matched = 0;
    let countedTo = 0; // a match above another is already counted
    for (const box of boxes) {
      const hit = text !== "" && box !== all && matches(box.name);
      box.group.classList.toggle("match", hit);
      if (hit && box.start >= countedTo) {
        matched += box.weight;
        countedTo = box.start + box.weight;
      }
    }
    query = text;
    part("search").textContent = text ? "Clear search" : "Search";
    const share = ((100 * matched) / all.weight).toFixed(1);
    part("matched").textContent = text ? `Matched: ${share}%` : "";
  }

  function ask() {
    search(prompt("Search for a name or a regular expression:", query) ?? query);
  }

  /** @param {Box} box */
  function zoom(box) {
    focus = box;
    draw();
  }

  /** @param {Event} event */
  const boxUnder = (event) => boxOf.get(/** @type {Element} */ (event.target).parentElement ?? all.rect);

  part("frames").addEventListener("click", (event) => zoom(boxUnder(event) ?? focus));
  part("unzoom").addEventListener("click", () => zoom(all));
  part("search").addEventListener("click", () => (query ? search("") : ask()));
  addEventListener("mouseover", (event) => {
    part("details").textContent = boxUnder(event)?.tip ?? "";
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" || ((event.ctrlKey || event.metaKey) && event.key === "f")) {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      search("");
      zoom(all);
    }
  });
  addEventListener("resize", draw);

  document.documentElement.setAttribute("width", "100%");
  draw();
  search(new URLSearchParams(location.search).get("s") ?? "");
})();
