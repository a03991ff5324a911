// Choosing a range of time with the pointer or the keys, in the timeline and the heat map alike.

/** @import { Pane } from "./dom.js" */
/** @import { Scene } from "./scene.js" */

const CLICK_PIXELS = 3;

/**
 * @param {Scene} scene
 * @param {KeyboardEvent} event
 */
function press(scene, event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const [first = 0, last = scene.end] = scene.state.window;
    const step = Math.ceil((last - first) / 20);
    let [start, end] = scene.state.range;
    if (end === undefined) [start, end] = [first, first + step];
    else if (event.shiftKey) end = Math.max(Math.min(end + direction * step, last), start + step);
    else {
        const move = Math.max(Math.min(direction * step, last - end), first - start);
        [start, end] = [start + move, end + move];
    }
    scene.go({ range: [start, end] }, "keys in time");
}

/**
 * @param {Scene} scene
 * @param {Pane} pane
 * @param {(event: MouseEvent) => number[]} timesAt  the range under the pointer
 * @param {(event: MouseEvent) => void} click  called if the pointer did not move
 */
export function chooseRanges(scene, { canvas, element }, timesAt, click) {
    /** @type {{x: number, y: number, times: number[], moved: boolean} | null} */
    let drag = null;
    canvas.addEventListener("pointerdown", (event) => {
        if (event.button !== 0) return;
        drag = { x: event.clientX, y: event.clientY, times: timesAt(event), moved: false };
        canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
        if (!drag) return;
        const isSlight = Math.hypot(event.clientX - drag.x, event.clientY - drag.y) <= CLICK_PIXELS;
        const times = [...drag.times, ...timesAt(event)].map(Math.round);
        const range = [Math.min(...times), Math.max(...times)];
        if ((isSlight && !drag.moved) || range[0] === range[1]) return;
        scene.go({ range }, drag);
        drag.moved = true;
    });
    canvas.addEventListener("pointerup", (event) => {
        if (drag && !drag.moved) click(event);
        drag = null;
    });
    canvas.addEventListener("pointercancel", () => (drag = null));
    element.addEventListener("keydown", (event) => press(scene, event));
}
