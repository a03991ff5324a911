// The heat map: time runs up each column and then on to the next, so that whatever recurs within a
// second shows as a line.
import { Pane, make, showTip } from "./dom.js";
import { chooseRanges } from "./ranges.js";
import { Bins, chosenTracks, whileBusy } from "./weights.js";
import { duration, moment, period, roundUp } from "./words.js";

/** @import { Scene } from "./scene.js" */

const SECOND = 1e6;
const LEFT = 72;
const RIGHT = 92;
const TOP = 10;
const BOTTOM = 24;
const COLUMNS_MIN = 10;
const COLUMNS_MAX = 600;
const SHADES = 24;

export class HeatMap {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
        this.pane = new Pane("heat", () => this.draw());
        const timesAt = (/** @type {MouseEvent} */ event) => this.rangeOf(this.cellAt(event));
        chooseRanges(scene, this.pane, timesAt, () => scene.go({ range: [] }));
        this.pane.canvas.addEventListener("pointermove", (event) => this.hover(event));
    }

    /** A column is a second, unless that would make too few of them or too many. */
    get grid() {
        const { data, choice, subject, end } = this.scene;
        return this.scene.keep("heat", [subject], () => {
            let column = SECOND;
            while (end / column < COLUMNS_MIN && column > 1000) column /= 10;
            while (end / column > COLUMNS_MAX) column *= 10;
            const rows = column < SECOND ? 25 : 50;
            const bins = new Bins(0, column / rows, Math.ceil(end / (column / rows)), 1);
            const busy = whileBusy(data, choice);
            bins.addSamples(data, chosenTracks(data, choice), busy);
            return {
                state: busy.state,
                column,
                rows,
                columns: Math.ceil(end / column),
                bins,
                peak: bins.peak(),
            };
        });
    }

    get cellSize() {
        const { width, height } = this.pane;
        return [
            (width - LEFT - RIGHT) / this.grid.columns,
            (height - TOP - BOTTOM) / this.grid.rows,
        ];
    }

    /** @param {MouseEvent} event */
    cellAt({ offsetX, offsetY }) {
        const { rows, columns, bins } = this.grid;
        const [width, height] = this.cellSize;
        const within = (/** @type {number} */ value, /** @type {number} */ count) =>
            Math.max(Math.min(Math.floor(value), count - 1), 0);
        const row = within(rows - (offsetY - TOP) / height, rows);
        return within(within((offsetX - LEFT) / width, columns) * rows + row, bins.count);
    }

    /** @param {number} cell */
    rangeOf(cell) {
        return [cell * this.grid.bins.step, (cell + 1) * this.grid.bins.step];
    }

    draw() {
        const pen = this.pane.begin();
        const { palette, state } = this.scene;
        const { rows, bins, peak } = this.grid;
        const [width, height] = this.cellSize;
        const shades = Array.from({ length: SHADES + 1 }, (_, shade) =>
            shade ? palette.heat(shade / SHADES) : palette.raised,
        );
        const [start = 0, end = Infinity] = state.range;
        for (let cell = 0; cell < bins.count; cell++) {
            const x = LEFT + Math.floor(cell / rows) * width;
            const y = TOP + (rows - 1 - (cell % rows)) * height;
            const [from, to] = this.rangeOf(cell);
            pen.globalAlpha = to > start && from < end ? 1 : 0.4;
            pen.fillStyle = shades[peak && Math.ceil((bins.layers[0][cell] / peak) * SHADES)];
            pen.fillRect(
                Math.round(x),
                Math.round(y),
                Math.round(x + width) - Math.round(x) - (width > 6 ? 1 : 0),
                Math.round(y + height) - Math.round(y) - (height > 5 ? 1 : 0),
            );
        }
        pen.globalAlpha = 1;
        if (state.compare) this.outline(state.baseRange, palette.baseline);
        this.outline(state.range, palette.accent);
        this.drawScales(shades);
    }

    /**
     * A range starts part of the way up one column, and ends part of the way up another.
     * @param {number[]} range
     * @param {string} colour
     */
    outline(range, colour) {
        if (!range.length) return;
        const { pen } = this.pane;
        const { rows, bins } = this.grid;
        const [width, height] = this.cellSize;
        const first = Math.floor(range[0] / bins.step);
        const last = Math.min(Math.ceil(range[1] / bins.step), bins.count) - 1;
        const [left, right] = [first, last].map((cell) => Math.floor(cell / rows));
        const [from, to] = [first % rows, (last % rows) + 1];
        const upper =
            left < right
                ? [
                      [left, rows],
                      [right, rows],
                      [right, to],
                  ]
                : [[left, to]];
        const lower =
            left < right
                ? [
                      [right + 1, 0],
                      [left + 1, 0],
                      [left + 1, from],
                  ]
                : [[left + 1, from]];
        pen.beginPath();
        for (const [column, row] of [[left, from], ...upper, [right + 1, to], ...lower])
            pen.lineTo(
                Math.round(LEFT + column * width) - 0.5,
                Math.round(TOP + (rows - row) * height) - 0.5,
            );
        pen.closePath();
        pen.strokeStyle = colour;
        pen.stroke();
    }

    /** @param {string[]} shades */
    drawScales(shades) {
        const { pen, width, height } = this.pane;
        const { scene } = this;
        const { column, columns, peak } = this.grid;
        const floor = height - BOTTOM;
        const legend = width - RIGHT + 14;
        shades.forEach((shade, at) => {
            pen.fillStyle = shade;
            pen.fillRect(legend, TOP, 8, Math.round((floor - TOP) * (1 - at / shades.length)));
        });
        pen.font = `11px ${scene.palette.sans}`;
        pen.fillStyle = scene.palette.muted;
        pen.fillText(scene.amount(peak), legend + 14, TOP + 5, RIGHT - 32);
        pen.fillText("0", legend + 14, floor - 5);
        const [cellWidth] = this.cellSize;
        const step = roundUp(80 / cellWidth);
        for (let at = 0; at < columns; at += step)
            pen.fillText(
                moment(at * column, step * column, scene.end),
                LEFT + at * cellWidth,
                floor + 13,
            );
        pen.textAlign = "right";
        for (const share of [0, 0.5, 1]) {
            const y = floor - 5 - (floor - TOP - 10) * share;
            pen.fillText(
                `+${moment(share * column, column / 2, column / 2)}`,
                LEFT - 8,
                y,
                LEFT - 10,
            );
        }
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const { bins, state } = this.grid;
        const cell = this.cellAt(event);
        const weight = this.scene.amount(bins.layers[0][cell]);
        showTip(
            event,
            make("p", make("b", weight), ` ${state} in ${duration(bins.step)}`),
            make("p.muted", period(this.rangeOf(cell))),
        );
    }
}
