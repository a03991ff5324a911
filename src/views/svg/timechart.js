// Stretches a timechart's lanes to its window, and keeps its axis in sight as it scrolls.
"use strict";

(() => {
  const WIDTH_MIN = 480;
  const LETTER = 6.5; // pixels, or a little less

  const root = document.documentElement;
  const head = /** @type {SVGElement} */ (document.querySelector("#head"));
  /** @param {Element | null} element @param {string} name */
  const number = (element, name) => Number(element?.getAttribute(name));
  const [left, right] = [number(head, "data-left"), number(head, "data-right")];
  const drawnWidth = number(root, "width");

  /** Letters do not stretch: they move from where they were drawn. @param {string} selector */
  const texts = (selector) =>
    Array.from(document.querySelectorAll(selector), (element) => ({
      text: /** @type {SVGElement} */ (element),
      x: number(element, "x"),
      width: (element.textContent ?? "").length * LETTER,
    }));
  const [marks, captions, sums] = [".mark", ".caption", ".sum"].map(texts);

  function stretch() {
    const width = Math.max(root.getBoundingClientRect().width, WIDTH_MIN);
    const scale = (width - left - right) / (drawnWidth - left - right);
    root.style.setProperty("--stretch", `matrix(${scale}, 0, 0, 1, ${left * (1 - scale)}, 0)`);
    for (const { text, x } of [...marks, ...captions])
      text.setAttribute("x", String(left + (x - left) * scale));
    for (const { text, x } of sums) text.setAttribute("x", String(x + width - drawnWidth));

    for (const { text, width } of captions) {
      const room = number(text.previousElementSibling, "width") * scale;
      text.style.display = scale >= 1 || width < room ? "" : "none";
    }
    let free = 0;
    for (const { text, x, width } of marks) {
      const fits = x * scale >= free;
      text.style.display = fits ? "" : "none";
      free = fits ? x * scale + width + LETTER : free;
    }
  }

  root.removeAttribute("viewBox");
  addEventListener("scroll", () => head.setAttribute("y", String(scrollY)));
  if ("stretches" in head.dataset) {
    root.setAttribute("width", "100%");
    addEventListener("resize", stretch);
    stretch();
  }
})();
