// Small tools for the document. Names only ever enter it as text nodes.
/* global shortenName */

/** @typedef {Node | string | null | false} Content */

/** @param {string} id */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} selector  a tag and its classes: "span.name.long"
 * @param {Content[]} contents
 */
export function make(selector, ...contents) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElement(tag);
    element.classList.add(...classes);
    return fill(element, ...contents);
}

/**
 * @param {HTMLElement} element
 * @param {Content[]} contents
 */
export function fill(element, ...contents) {
    element.replaceChildren(...contents.flatMap((content) => (content ? [content] : [])));
    return element;
}

/** @param {string} colour */
export function swatch(colour) {
    const element = make("i.swatch");
    element.style.background = colour;
    return element;
}

/**
 * Puts a bar behind an element's text.
 * @param {HTMLElement} element
 * @param {number} share
 */
export function withBar(element, share) {
    element.classList.add("bar");
    element.style.setProperty("--share", `${share * 100}%`);
    return element;
}

/** @param {string[][]} rows */
export function figureTable(rows) {
    const cells = rows.flatMap(([label, ...figures]) => [
        make("span.muted", label),
        ...figures.map((figure, at) => make(at ? "span.muted" : "b", figure)),
    ]);
    return make("div.figures", ...cells);
}

/**
 * @param {MouseEvent} event
 * @param {Content[]} contents  none hides it
 */
export function showTip(event, ...contents) {
    const tip = fill(byId("tip"), ...contents);
    tip.hidden = !tip.firstChild;
    const gap = 14;
    const left = Math.min(event.clientX + gap, innerWidth - tip.offsetWidth - gap);
    const fitsBelow = event.clientY + gap + tip.offsetHeight < innerHeight;
    const top = event.clientY + (fitsBelow ? gap : -gap - tip.offsetHeight);
    tip.style.translate = `${Math.max(left, 0)}px ${top}px`;
}

/** A canvas that stays put in a scrolling pane, and draws only the part that is in view. */
export class Pane {
    /**
     * @param {string} id
     * @param {() => void} draw  called when it scrolls or changes size
     */
    constructor(id, draw) {
        this.element = byId(id);
        this.canvas = document.createElement("canvas");
        this.sheet = make("div", this.canvas);
        this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
        this.width = this.height = 0;
        fill(this.element, this.sheet);
        this.element.addEventListener("scroll", draw);
        this.canvas.addEventListener("pointerleave", (event) => showTip(event));
        new ResizeObserver(() => {
            const { clientWidth, clientHeight } = this.element;
            if (clientWidth && (clientWidth !== this.width || clientHeight !== this.height)) draw();
        }).observe(this.element);
    }

    /** @param {number} height  of all that can be scrolled to */
    extend(height) {
        this.sheet.style.height = `${height}px`;
    }

    /** Fits the canvas to the pane and empties it. */
    begin() {
        const { canvas, element, pen } = this;
        this.width = element.clientWidth;
        this.height = element.clientHeight;
        canvas.width = Math.round(this.width * devicePixelRatio);
        canvas.height = Math.round(this.height * devicePixelRatio);
        canvas.style.width = `${this.width}px`;
        canvas.style.height = `${this.height}px`;
        pen.scale(devicePixelRatio, devicePixelRatio);
        pen.textBaseline = "middle";
        return pen;
    }

    /**
     * Writes what fits of a text, by the font's average width.
     * @param {string} text
     * @param {number} x
     * @param {number} y
     * @param {number} room
     * @param {number} letterWidth
     */
    write(text, x, y, room, letterWidth) {
        const most = Math.floor(room / letterWidth);
        if (most >= Math.min(text.length, 3))
            this.pen.fillText(shortenName(text, most), x, y, room);
    }
}
