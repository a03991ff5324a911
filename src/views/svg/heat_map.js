// Repeats a cell's tooltip under the heat map, at once.
"use strict";

addEventListener("mouseover", (event) => {
  const cell = /** @type {Element} */ (event.target).closest("#cells rect");
  /** @type {Element} */ (document.getElementById("details")).textContent = cell?.textContent ?? "";
});
