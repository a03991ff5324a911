// Makes a flame graph zoom, search and fit its window.
"use strict";

(() => {
  const SIDE = 10;
  const PADDING = 3;

  /**
   * @typedef {object} Box
   * @property {SVGElement} group
   * @property {Element} rect
   * @property {Element | undefined} caption
   * @property {string} tip
   * @property {string} name
   * @property {number} start
   * @property {number} weight
   * @property {number} y
   */

  /** @param {string} id */
  const part = (id) => /** @type {SVGElement} */ (document.querySelector(`#${id}`));
  /** @param {Element} element @param {string} name */
  const number = (element, name) => Number(element.getAttribute(name));

  const root = document.documentElement;
  const settings = part("page").dataset;
  const letter = Number(settings.letter);
  const height = number(root, "height");

  /** What comes before the figures, whose unit may have brackets too. @param {string} tip */
  function nameIn(tip) {
    const unit = tip.lastIndexOf(` ${settings.countName}`);
    return tip.slice(0, tip.lastIndexOf(" (", unit - 1));
  }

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
      name: nameIn(tip),
      start: Number(group.dataset.x),
      weight: Number(group.dataset.w),
      y: number(rect, "y"),
    };
  });
  const boxOf = new Map(boxes.map((box) => [/** @type {Element} */ (box.group), box]));
  const all = boxes[0];
  const baseline = number(all.caption ?? all.rect, "y") - all.y;
  const rises = boxes.some((box) => box.y < all.y);
  let focus = all;
  let query = "";

  /** @param {Box} box @param {number} x @param {number} width */
  function place(box, x, width) {
    box.rect.setAttribute("x", x.toFixed(1));
    box.rect.setAttribute("width", (width > 4 ? width - 1 : width).toFixed(1));
    const room = Math.floor((width - 2 * PADDING) / letter);
    const cut = room < 3 ? "" : box.name.slice(0, room - 1) + "…";
    const text = box.name.length <= room ? box.name : cut;
    if (text && !box.caption) {
      box.caption = box.group.appendChild(document.createElementNS(root.namespaceURI, "text"));
      box.caption.setAttribute("y", String(box.y + baseline));
    }
    if (!box.caption) return;
    box.caption.setAttribute("x", (x + PADDING).toFixed(1));
    box.caption.textContent = text;
  }

  function draw() {
    const page = Math.max(root.getBoundingClientRect().width, 100);
    const scale = (page - 2 * SIDE) / focus.weight;
    for (const box of boxes) {
      const offset = box.start - focus.start;
      const overlaps = offset < focus.weight && offset + box.weight > 0;
      const below = Math.abs(box.y - all.y) < Math.abs(focus.y - all.y);
      box.group.style.display = overlaps ? "" : "none";
      box.group.classList.toggle("below", below);
      if (overlaps && below) place(box, SIDE, page - 2 * SIDE);
      else if (overlaps) place(box, SIDE + offset * scale, box.weight * scale);
    }
    for (const id of ["title", "subtitle"]) part(id).setAttribute("x", String(page / 2));
    for (const id of ["search", "matched"]) part(id).setAttribute("x", String(page - SIDE));
    part("unzoom").textContent = focus === all ? "" : "Reset zoom";
  }

  /** Keeps the title, the controls and the details in sight in a picture taller than its window. */
  function pinBars() {
    const hiddenBelow = Math.max(height - scrollY - innerHeight, 0);
    part("head").setAttribute("transform", `translate(0 ${scrollY})`);
    part("foot").setAttribute("transform", `translate(0 ${-hiddenBelow})`);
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
    const bound = "pruned" in settings ? "at least " : "";
    part("matched").textContent = text ? `Matched: ${bound}${share}%` : "";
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
  const boxUnder = (event) =>
    boxOf.get(/** @type {Element} */ (event.target).parentElement ?? all.rect);

  part("frames").addEventListener("click", (event) => zoom(boxUnder(event) ?? focus));
  part("unzoom").addEventListener("click", () => zoom(all));
  part("search").addEventListener("click", () => (query ? search("") : ask()));
  addEventListener("mouseover", (event) => {
    const box = boxUnder(event);
    part("details").textContent = box ? `${settings.nameType} ${box.tip}` : "";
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
  addEventListener("scroll", pinBars);
  addEventListener("resize", () => {
    draw();
    pinBars();
  });

  root.removeAttribute("viewBox");
  root.style.background = part("paper").getAttribute("fill") ?? "";
  if ("stretches" in settings) root.setAttribute("width", "100%");
  draw();
  search(new URLSearchParams(location.search).get("s") ?? "");
  // The top of a tall picture holds only the tips of its deepest stacks.
  if (rises) scrollTo(0, height);
  pinBars();
})();
