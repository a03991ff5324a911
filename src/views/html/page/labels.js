// The names of functions in the document, shortened to their room by the rule of names.js.
/* global shortenName */
import { make, swatch } from "./dom.js";

/** @import { Scene } from "./scene.js" */

const SWATCH_PIXELS = 15;

/**
 * Pointing at it shows the whole name.
 * @param {Scene} scene
 * @param {number} routine
 * @param {number} room  in letters, unless fitLabels() is to measure it
 */
export function routineLabel(scene, routine, room = Infinity) {
    const { name, kind } = scene.data.routines[routine];
    const label = make(
        "span.name.routine",
        swatch(scene.palette.solid(kind)),
        shortenName(name, room),
    );
    label.title = name;
    return label;
}

/** @param {HTMLElement} panel  which must be shown */
export function fitLabels(panel) {
    const labels = /** @type {HTMLElement[]} */ ([...panel.querySelectorAll(".routine")]);
    const pen = document.createElement("canvas").getContext("2d");
    if (!labels.length || !pen) return;
    const { fontSize, fontFamily } = getComputedStyle(labels[0]);
    pen.font = `${fontSize} ${fontFamily}`;
    const letter = pen.measureText("m").width;
    // All are measured before any changes, so that the page is laid out once.
    const rooms = labels.map((label) => Math.floor((label.clientWidth - SWATCH_PIXELS) / letter));
    labels.forEach(({ title, lastChild }, at) => {
        if (lastChild) lastChild.textContent = shortenName(title, rooms[at]);
    });
}

/** @param {HTMLElement} panel */
export function keepLabelsFitted(panel) {
    new ResizeObserver(() => panel.hidden || fitLabels(panel)).observe(panel);
}
