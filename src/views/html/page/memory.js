// For a recording of heaps: the bytes that were held over time, beside those that were resident.
// It lies above the timeline, and shares its axis.
import { Pane, make, showTip, swatch } from "./dom.js";
import { chooseRanges } from "./ranges.js";
import { LABELS } from "./tracks.js";
import { inBytes, moment } from "./words.js";

/** @import { Levels } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Timeline } from "./tracks.js" */

const MARGIN = 8;

/**
 * The last level at or before a time.
 * @param {Levels} levels
 * @param {number} time
 */
function levelAt({ times, bytes }, time) {
    const after = times.findIndex((each) => each > time);
    return bytes[(after < 0 ? times.length : after) - 1] ?? 0;
}

/** @param {Levels} levels */
function highest({ bytes }) {
    return bytes.reduce((most, each) => Math.max(most, each), 0);
}

export class MemoryChart {
    /**
     * @param {Scene} scene
     * @param {Timeline} timeline
     */
    constructor(scene, timeline) {
        this.scene = scene;
        this.timeline = timeline;
        this.pane = new Pane("memory", () => this.draw());
        const timesAt = (/** @type {MouseEvent} */ event) => [timeline.timeAt(event.offsetX)];
        chooseRanges(scene, this.pane, timesAt, () => scene.go({ range: [] }));
        this.pane.canvas.addEventListener("pointermove", (event) => this.hover(event));
    }

    /** Of the first of the recordings that are chosen. */
    get series() {
        const { data, state, palette } = this.scene;
        const { memory } = data.origins[state.origins[0]];
        if (!memory) return [];
        return [
            { name: "Live", levels: memory.live, colour: palette.accent, isFilled: true },
            { name: "Resident", levels: memory.resident, colour: palette.muted, isFilled: false },
        ];
    }

    draw() {
        const { pane, series, timeline } = this;
        const { palette, state } = this.scene;
        pane.element.hidden = !series.length || state.overview !== "timeline";
        if (pane.element.hidden) return;
        const pen = pane.begin();
        const floor = pane.height - 1;
        const scale = (floor - MARGIN) / Math.max(...series.map(({ levels }) => highest(levels)), 1);
        series.forEach(({ name, levels, colour, isFilled }, index) => {
            const points = levels.times.map((time, at) => [
                timeline.xAt(time),
                floor - levels.bytes[at] * scale,
            ]);
            const path = new Path2D();
            for (const [x, y] of points) path.lineTo(x, y);
            pen.strokeStyle = pen.fillStyle = colour;
            pen.lineWidth = 1.5;
            pen.stroke(path);
            if (isFilled && points.length) {
                path.lineTo(points[points.length - 1][0], floor);
                path.lineTo(points[0][0], floor);
                pen.globalAlpha = 0.18;
                pen.fill(path);
                pen.globalAlpha = 1;
            }
            const y = (pane.height * (index + 1)) / (series.length + 1);
            pen.fillRect(14, y - 1.5, 10, 3);
            pen.font = `12px ${palette.sans}`;
            pen.fillStyle = palette.text;
            pen.fillText(`${name}, up to ${inBytes(highest(levels))}`, 30, y, LABELS - 36);
        });
        pen.fillStyle = palette.rule;
        pen.fillRect(LABELS - 1, 0, 1, floor);
        pen.fillRect(0, floor, pane.width, 1);
        pen.fillStyle = palette.accent;
        for (const time of state.range) pen.fillRect(Math.round(timeline.xAt(time)), 0, 1, floor);
    }

    /** @param {MouseEvent} event */
    hover(event) {
        if (event.offsetX < LABELS || event.buttons) return showTip(event);
        const time = this.timeline.timeAt(event.offsetX);
        const { scale, end } = this.timeline.window;
        showTip(
            event,
            make("p.muted", `All processes at ${moment(time, 1 / scale, end)}`),
            ...this.series.map(({ name, levels, colour }) =>
                make("p", swatch(colour), `${name}: ${inBytes(levelAt(levels, time))}`),
            ),
        );
    }
}
