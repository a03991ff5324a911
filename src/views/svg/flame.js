// Makes a flame graph zoom, search and fit its window. It follows names.js.
/* global shortenName, matcherOf */
"use strict";

(() => {
  const SIDE = 10;
  const PADDING = 3;
  const CAPTION_MIN = 3;

  /**
   * @typedef {object} Box
   * @property {SVGElement} group
   * @property {Element} rect
   * @property {SVGElement | undefined} running  the part of a box that also waits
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
    const [title, rect, ...rest] = /** @type {SVGElement[]} */ (Array.from(group.children));
    const tip = title.textContent ?? "";
    return {
      group,
      rect,
      running: rest.find((child) => child.localName === "rect"),
      caption: rest.find((child) => child.localName === "text"),
      tip,
      name: nameIn(tip),
      start: Number(group.dataset.x),
      weight: Number(group.dataset.w),
      y: number(rect, "y"),
    };
  });
  const boxOf = new Map(boxes.map((box) => [/** @type {Element} */ (box.group), box]));
  const all = boxes[0];
  const names = new Set(boxes.slice(1).map((box) => box.name));
  const baseline = number(all.caption ?? all.rect, "y") - all.y;
  const rises = boxes.some((box) => box.y < all.y);
  let focus = all;
  let query = "";
  /** @type {Box | undefined} */
  let pointed;

  /** @param {Box} box @param {number} x @param {number} width */
  function place(box, x, width) {
    box.rect.setAttribute("x", x.toFixed(1));
    const painted = width > 4 ? width - 1 : width;
    box.rect.setAttribute("width", painted.toFixed(1));
    if (box.running) {
      const share = Number(box.running.dataset.share);
      const running = Math.max(share * painted, Math.min(painted / 4, 1));
      box.running.setAttribute("x", x.toFixed(1));
      box.running.setAttribute("width", running.toFixed(1));
    }
    const room = Math.floor((width - 2 * PADDING) / letter);
    const text = room >= CAPTION_MIN || box.name.length <= room ? shortenName(box.name, room) : "";
    if (text && !box.caption) {
      box.caption = box.group.appendChild(document.createElementNS(root.namespaceURI, "text"));
      box.caption.setAttribute("y", String(box.y + baseline));
    }
    if (!box.caption) return;
    box.caption.setAttribute("x", (x + PADDING).toFixed(1));
    box.caption.textContent = text;
  }

  const pageWidth = () => Math.max(root.getBoundingClientRect().width, 100);

  function draw() {
    const page = pageWidth();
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
    const legend = part("legend");
    if (legend) {
      const width = Number(legend.dataset.width);
      const scaled = Math.min((page - 2 * SIDE) / width, 1);
      const lift = number(legend.children[1], "y") * (1 - scaled);
      const left = (page - width * scaled) / 2;
      legend.setAttribute("transform", `translate(${left} ${lift}) scale(${scaled})`);
    }
    part("unzoom").textContent = focus === all ? "" : "Reset zoom";
  }

  /** Keeps the title, the controls and the details in sight in a picture taller than its window. */
  function pinBars() {
    const hiddenBelow = Math.max(height - scrollY - innerHeight, 0);
    part("head").setAttribute("transform", `translate(0 ${scrollY})`);
    part("foot").setAttribute("transform", `translate(0 ${-hiddenBelow})`);
  }

  /** The name gives way to the figures. Its tooltip has all of it. */
  function describe() {
    const matched = part("matched").textContent ?? "";
    const room = Math.floor((pageWidth() - 2 * SIDE) / letter) - (matched ? matched.length + 2 : 0);
    let text = "";
    if (pointed) {
      const figures = pointed.tip.slice(pointed.name.length);
      const kind = `${settings.nameType} `;
      const left = room - figures.length;
      const lead = left - kind.length >= Math.min(pointed.name.length, 40) ? kind : "";
      text = lead + shortenName(pointed.name, Math.max(left - lead.length, 12)) + figures;
    }
    part("details").textContent = text;
  }

  /** @param {string} text */
  function search(text) {
    const { matches, isPattern } = matcherOf(text, names);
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
    const quoted = isPattern ? `/${shortenName(text, 16)}/` : `“${shortenName(text, 16)}”`;
    part("search").textContent = text ? `Clear ${quoted}` : "Search";
    const share = ((100 * matched) / all.weight).toFixed(1);
    const bound = "pruned" in settings ? "at least " : "";
    part("matched").textContent = text ? `Matched: ${bound}${share}%` : "";
    describe();
  }

  // The address holds the search as `s`, and the zoom as a function's name `f`, with the box's place
  // `x` and `y` to tell it from its namesakes.

  /** In a picture that was drawn again, it is the widest of that name. @param {URLSearchParams} state */
  function boxIn(state) {
    const namesakes = boxes.filter((box) => box !== all && box.name === state.get("f"));
    const level = namesakes.filter((box) => String(box.y) === state.get("y"));
    return (
      level.find((box) => String(box.start) === state.get("x")) ??
      namesakes.sort((a, b) => b.weight - a.weight)[0] ??
      all
    );
  }

  function followAddress() {
    const state = new URLSearchParams(location.search);
    focus = boxIn(state);
    draw();
    search(state.get("s") ?? "");
  }

  /** One step, which Back undoes. @param {Box} box @param {string} text */
  function go(box, text) {
    if (box === focus && text === query) return;
    if (text !== query) search(text);
    if (box !== focus) {
      focus = box;
      draw();
    }
    const address = new URL(location.href);
    const zoom = { f: box.name, x: String(box.start), y: String(box.y) };
    for (const key of ["s", ...Object.keys(zoom)]) address.searchParams.delete(key);
    const state = { ...(text ? { s: text } : {}), ...(box === all ? {} : zoom) };
    for (const [key, value] of Object.entries(state)) address.searchParams.set(key, value);
    try {
      history.pushState(null, "", address);
    } catch {
      // A picture inside another page may have no address of its own.
    }
  }

  function ask() {
    go(focus, prompt("Search for a name or a regular expression:", query) ?? query);
  }

  /** @param {Event} event */
  const boxUnder = (event) =>
    boxOf.get(/** @type {Element} */ (event.target).parentElement ?? all.rect);

  part("frames").addEventListener("click", (event) => go(boxUnder(event) ?? focus, query));
  part("unzoom").addEventListener("click", () => go(all, query));
  part("search").addEventListener("click", () => (query ? go(focus, "") : ask()));
  addEventListener("mouseover", (event) => {
    pointed = boxUnder(event);
    describe();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" || ((event.ctrlKey || event.metaKey) && event.key === "f")) {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      go(all, "");
    }
  });
  addEventListener("popstate", followAddress);
  addEventListener("scroll", pinBars);
  addEventListener("resize", () => {
    draw();
    pinBars();
  });

  root.removeAttribute("viewBox");
  root.style.background = part("paper").getAttribute("fill") ?? "";
  if ("stretches" in settings) root.setAttribute("width", "100%");
  followAddress();
  // The top of a tall picture holds only the tips of its deepest stacks.
  if (rises) scrollTo(0, height);
  pinBars();
})();
