// The timeline: a row for each thread, with its samples as a graph and its states as a strip.
import { rowAt } from "./data.js";
import { Pane, make, showTip, swatch } from "./dom.js";
import { routineLabel } from "./labels.js";
import { KINDS } from "./palette.js";
import { chooseRanges } from "./ranges.js";
import { followWaker, sleepAt, wakerName } from "./wakers.js";
import { Bins, NANOSECONDS_A_TICK, chosenEvents, chosenTracks } from "./weights.js";
import { counted, duration, moment, roundUp } from "./words.js";

/** @import { Kind, Track } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @typedef {{tracks: Track[], track: Track | null}} Row  the first may be of all tracks */

const AXIS = 22;
export const LABELS = 190;
const STRIP = 4;
const WIDE_STRIP = 12; // where the samples are not of time, and so say little about states
const BIN = 2; // pixels
const ROWS_SHOWN = 6;
const WAKEUPS_MAX = 400;
const TIP_FRAMES = 8;
const TIP_LETTERS = 70;

/** Matches of the search come first. */
const LAYERS = /** @type {(Kind | null)[]} */ ([null, ...Object.keys(KINDS)]);

export class Timeline {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
        this.pane = new Pane("timeline", () => this.paint());
        const timesAt = (/** @type {MouseEvent} */ event) => [this.timeAt(event.offsetX)];
        chooseRanges(scene, this.pane, timesAt, (event) => this.click(event));
        this.pane.canvas.addEventListener("pointermove", (event) => this.hover(event));
    }

    /**
     * Busy processes first, and their busy threads. A thread that was chosen keeps its company.
     * @returns {Row[]}
     */
    get rows() {
        const { data, choice, trackWeights, subject } = this.scene;
        return this.scene.keep("rows", [subject], () => {
            const weight = (/** @type {Track} */ track) => trackWeights.get(track) ?? 0;
            const key = (/** @type {Track} */ track) => `${track.origin} ${track.pid}`;
            const tracks = chosenTracks(data, { ...choice, thread: -1 }).filter(
                (track) => weight(track) || track.spans.end > track.spans.first,
            );
            const processes = new Map();
            for (const track of tracks)
                processes.set(key(track), (processes.get(key(track)) ?? 0) + weight(track));
            const ranked = tracks.map((track) => ({ track, sum: processes.get(key(track)) }));
            ranked.sort(
                ({ track: a, sum: sumA }, { track: b, sum: sumB }) =>
                    sumB - sumA || a.origin - b.origin || a.pid - b.pid || weight(b) - weight(a),
            );
            const rows = ranked.map(({ track }) => ({ tracks: [track], track }));
            return rows.length > 1 ? [{ tracks, track: null }, ...rows] : rows;
        });
    }

    get rowHeight() {
        return this.rows.length > 3 ? 28 : this.rows.length > 1 ? 34 : 56;
    }

    get window() {
        const [start = 0, end = this.scene.end] = this.scene.state.window;
        return { start, end, scale: (this.pane.width - LABELS) / (end - start) };
    }

    /** @param {number} time */
    xAt(time) {
        const { start, scale } = this.window;
        return Math.min(LABELS + Math.max(time - start, 0) * scale, this.pane.width);
    }

    /** @param {number} x */
    timeAt(x) {
        const { start, end, scale } = this.window;
        return Math.min(start + Math.max(x - LABELS, 0) / scale, end);
    }

    /** @param {MouseEvent} event */
    rowAt({ offsetY }) {
        const y = offsetY - AXIS + this.pane.element.scrollTop;
        return offsetY < AXIS ? undefined : this.rows[Math.floor(y / this.rowHeight)];
    }

    get layerByLeaf() {
        const { data, search } = this.scene;
        return this.scene.keep("layers", [search], () => {
            const layers = data.routines.map(({ kind }) => LAYERS.indexOf(kind));
            return Uint8Array.from(data.leaves.node, (node) =>
                search?.nodes[node] ? 0 : layers[data.nodes.routine[node]],
            );
        });
    }

    /** @param {Row} row */
    binsOf(row) {
        const { scene, pane } = this;
        const { data, choice } = scene;
        const { start, end, scale } = this.window;
        const inputs = [this.rows, scene.search, start, end, pane.width];
        /** @type {Map<Row, {samples: Bins, states: Bins}>} */
        const made = scene.keep("bins", inputs, () => new Map());
        let bins = made.get(row);
        if (bins) return bins;
        const width = Math.max(pane.width - LABELS, 1);
        const samples = new Bins(start, BIN / scale, Math.ceil(width / BIN), LAYERS.length);
        samples.addSamples(data, row.tracks, choice, this.layerByLeaf);
        const states = new Bins(start, 1 / scale, width, data.spanStates.length);
        const { first, end: last } = row.track?.spans ?? { first: 0, end: 0 };
        for (let span = first; span < last; span++) {
            const length = data.spans.length[span];
            states.add(
                data.spans.state[span],
                data.spans.start[span],
                data.spans.start[span] + length,
                length,
            );
        }
        made.set(row, (bins = { samples, states }));
        return bins;
    }

    draw() {
        const { subject, palette, state } = this.scene;
        const { search, range, window, compare, baseRange } = state;
        const inputs = [subject, palette, search, range, window, compare, baseRange];
        this.scene.keep("timeline", inputs, () => this.paint());
    }

    paint() {
        const { pane, rows, rowHeight } = this;
        const shown = rows.length > ROWS_SHOWN ? ROWS_SHOWN - 0.4 : Math.max(rows.length, 1);
        pane.element.style.setProperty("--height", `${AXIS + Math.round(shown * rowHeight)}px`);
        pane.extend(AXIS + rows.length * rowHeight);
        const pen = pane.begin();
        const top = pane.element.scrollTop;
        const last = Math.min(Math.ceil((top + pane.height) / rowHeight), rows.length);
        pen.save();
        pen.translate(0, AXIS - top);
        for (let index = Math.floor(top / rowHeight); index < last; index++) {
            this.drawLabel(rows[index], index * rowHeight);
            this.drawRow(rows[index], index * rowHeight);
        }
        this.drawWakeups();
        pen.restore();
        this.drawAxis();
        this.drawRanges();
    }

    /** @param {Row} row */
    isChosen({ track }) {
        return track === this.scene.data.tracks[this.scene.state.thread];
    }

    /**
     * @param {Row} row
     * @param {number} y
     */
    drawLabel(row, y) {
        const { pane, rowHeight } = this;
        const { pen } = pane;
        const { palette, data } = this.scene;
        const { track, tracks } = row;
        pen.fillStyle = palette.rule;
        pen.fillRect(LABELS - 1, y, 1, rowHeight);
        pen.fillRect(0, y + rowHeight - 1, pane.width, 1);
        pen.fillStyle = palette.accent;
        if (this.isChosen(row)) pen.fillRect(0, y, 3, rowHeight - 1);

        const origin = track && data.origins.length > 1 ? `#${track.origin + 1} ` : "";
        const id = track && !data.origins[track.origin].step ? track.tid : "";
        const note = track ? `${origin}${id}` : `${tracks.length}`;
        pen.font = `11px ${palette.sans}`;
        pen.fillStyle = palette.muted;
        const noteWidth = pen.measureText(note).width;
        pen.fillText(note, LABELS - 10 - noteWidth, y + rowHeight / 2);
        const indent = track && track.pid !== track.tid ? 24 : 14;
        pen.font = `${track ? 400 : 600} 12px ${palette.sans}`;
        pen.fillStyle = this.isChosen(row) ? palette.accent : palette.text;
        pane.write(
            track?.name ?? "All threads",
            indent,
            y + rowHeight / 2,
            LABELS - 16 - indent - noteWidth,
            6.5,
        );
    }

    /**
     * Rows share the scale of the first, except that a thread's is full once it is wholly busy.
     * @param {Row} row
     * @param {number} y
     */
    drawRow(row, y) {
        const { pen } = this.pane;
        const { palette, data, state, search } = this.scene;
        const { samples, states } = this.binsOf(row);
        const hasStrip = row.track && row.track.spans.end > row.track.spans.first;
        const { isTime } = data.measures[state.measure];
        const strip = isTime ? STRIP : WIDE_STRIP;
        const floor = y + this.rowHeight - 1 - (hasStrip ? strip + 1 : 0);
        const room = floor - y - 3;
        const isThread = row.track && !data.origins[row.track.origin].step;
        const busy = isThread && isTime ? samples.step * NANOSECONDS_A_TICK : Infinity;
        const full = Math.min(this.binsOf(this.rows[0]).samples.peak(), busy);
        const opacity = state.thread < 0 || this.isChosen(row) ? 1 : 0.3;

        const piled = new Float64Array(samples.count);
        const scales = piled.map((_, bin) => room / Math.max(full, samples.sum(bin)));
        LAYERS.forEach((kind, layer) => {
            pen.globalAlpha = opacity * (search && kind ? 0.4 : 1);
            pen.fillStyle = kind ? palette.solid(kind) : palette.match;
            samples.layers[layer].forEach((weight, bin) => {
                if (!weight) return;
                const height = Math.max(weight * scales[bin], piled[bin] ? 0 : 1);
                pen.fillRect(LABELS + bin * BIN, floor - (piled[bin] += height), BIN, height);
            });
        });
        pen.globalAlpha = opacity;
        for (let x = 0; hasStrip && x < states.count; x++) {
            const weights = states.layers.map((layer) => layer[x]);
            const most = Math.max(...weights);
            pen.fillStyle = palette.states[weights.indexOf(most)];
            if (most) pen.fillRect(LABELS + x, floor + 1, 1, strip);
        }
        pen.globalAlpha = 1;
    }

    /** A line from each waker to whom it woke, once there are few enough to tell apart. */
    drawWakeups() {
        const { data, palette } = this.scene;
        const { pen } = this.pane;
        const { start, end } = this.window;
        const { time, waker } = data.wakeups;
        if (!time.length) return;
        const heights = new Map(
            this.rows.map(({ track }, at) => [track, (at + 1) * this.rowHeight - 3]),
        );
        const path = new Path2D();
        let count = 0;
        for (const [track, y] of heights) {
            const rows = track?.wakeups ?? { first: 0, end: 0 };
            for (let row = rowAt(time, rows, start); row < rows.end && time[row] < end; row++) {
                if (++count > WAKEUPS_MAX) return;
                const x = Math.round(this.xAt(time[row])) + 0.5;
                path.moveTo(x, heights.get(data.tracks[waker[row] - 1]) ?? y);
                path.lineTo(x, y);
                path.arc(x, y, 1.5, 0, 2 * Math.PI);
            }
        }
        pen.strokeStyle = palette.muted;
        pen.stroke(path);
    }

    drawAxis() {
        const { pen, width } = this.pane;
        const { palette } = this.scene;
        const { start, end, scale } = this.window;
        pen.fillStyle = palette.surface;
        pen.fillRect(0, 0, width, AXIS);
        pen.fillStyle = palette.rule;
        pen.fillRect(0, AXIS - 1, width, 1);
        pen.font = `11px ${palette.sans}`;
        const step = roundUp(90 / scale);
        for (let time = Math.ceil(start / step) * step; scale > 0 && time < end; time += step) {
            const x = Math.round(this.xAt(time)) - 1;
            pen.fillStyle = palette.rule;
            pen.fillRect(x, 5, 1, AXIS - 5);
            pen.fillStyle = palette.muted;
            if (x < width - 50) pen.fillText(moment(time, step, end), x + 5, AXIS / 2);
        }
    }

    drawRanges() {
        const { pen, width, height } = this.pane;
        const { palette, state } = this.scene;
        const mark = (/** @type {number[]} */ range, /** @type {string} */ colour) => {
            const [left, right] = range.map((time) => Math.round(this.xAt(time)));
            pen.fillStyle = colour;
            pen.fillRect(left - 1, 0, 1, height);
            pen.fillRect(right, 0, 1, height);
            pen.globalAlpha = 0.18;
            pen.fillRect(left, 0, right - left, AXIS);
            pen.globalAlpha = 1;
        };
        if (state.range.length) {
            const [left, right] = state.range.map((time) => Math.round(this.xAt(time)));
            pen.fillStyle = palette.surface;
            pen.globalAlpha = 0.6;
            pen.fillRect(LABELS, AXIS, left - LABELS, height);
            pen.fillRect(right, AXIS, width, height);
            pen.globalAlpha = 1;
        }
        if (state.compare && state.baseRange.length) mark(state.baseRange, palette.baseline);
        if (state.range.length) mark(state.range, palette.accent);
    }

    /** @param {MouseEvent} event */
    sleepAt(event) {
        const track = event.offsetX >= LABELS && this.rowAt(event)?.track;
        return track ? sleepAt(this.scene.data, track, this.timeAt(event.offsetX)) : null;
    }

    /** @param {MouseEvent} event */
    click(event) {
        const { scene } = this;
        const row = this.rowAt(event);
        const sleep = this.sleepAt(event);
        if (sleep && sleep.waker.track >= 0) followWaker(scene, sleep.waker, sleep.range);
        else if (event.offsetX >= LABELS) scene.go({ range: [] });
        else if (row)
            scene.go({
                thread:
                    row.track && !this.isChosen(row) ? scene.data.tracks.indexOf(row.track) : -1,
            });
    }

    /**
     * @param {Track} track
     * @param {number} time
     */
    describeSpan(track, time) {
        const { spans, spanStates } = this.scene.data;
        const span = rowAt(spans.start, track.spans, time) - 1;
        if (span < track.spans.first || time > spans.start[span] + spans.length[span]) return null;
        const colour = this.scene.palette.states[spans.state[span]];
        return make(
            "p",
            swatch(colour),
            `${spanStates[spans.state[span]]} for ${duration(spans.length[span])}`,
        );
    }

    /**
     * The innermost frames of the sample that stands for a time. All waits end in much the same
     * frames of the kernel, so those are left out if there are others.
     * @param {Track} track
     * @param {number} time
     */
    describeSample(track, time) {
        const { data, choice } = this.scene;
        const { samples, leaves, nodes } = data;
        const wanted = chosenEvents(data, choice);
        const slack = BIN / this.window.scale;
        let row = rowAt(samples.time, track.samples, time - slack);
        while (row < track.samples.end && !wanted[samples.event[row]]) row++;
        const length = data.measures[choice.measure].isTime
            ? samples.period[row] / NANOSECONDS_A_TICK
            : 0;
        if (row === track.samples.end || samples.time[row] - length > time + slack) return null;
        const stack = [];
        for (let node = leaves.node[samples.leaf[row]]; node; node = nodes.parent[node])
            stack.push(nodes.routine[node]);
        const ofProgram = stack.findIndex((id, at) => at && data.routines[id].kind !== "kernel");
        if (data.events[samples.event[row]].waits && ofProgram > 0) stack.splice(1, ofProgram - 1);
        const frames = stack
            .slice(0, TIP_FRAMES)
            .map((id) => routineLabel(this.scene, id, TIP_LETTERS));
        return make("div.frames", ...frames);
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const row = this.rowAt(event);
        const onLabel = event.offsetX < LABELS;
        const waker = this.sleepAt(event)?.waker;
        const leadsOn = onLabel ? row : waker && waker.track >= 0;
        this.pane.canvas.style.cursor = leadsOn ? "pointer" : onLabel ? "" : "text";
        if (!row || event.buttons) return showTip(event);
        const { track } = row;
        const time = this.timeAt(event.offsetX);
        const when = onLabel ? "" : ` · at ${moment(time, 1 / this.window.scale, this.window.end)}`;
        if (!track) return showTip(event, make("p", counted(row.tracks.length, "thread"), when));
        const { origins } = this.scene.data;
        const origin = origins.length > 1 && ` · ${origins[track.origin].name}`;
        if (origins[track.origin].step)
            return showTip(event, make("h3", track.name), make("p.muted", track.process, when));
        showTip(
            event,
            make("h3", track.name),
            make("p.muted", `thread ${track.tid} of ${track.process} ${track.pid}`, origin, when),
            !onLabel && this.describeSpan(track, time),
            !!waker &&
                make(
                    "p",
                    `Woken by: ${wakerName(this.scene.data, waker)}`,
                    waker.track >= 0 && make("span.muted", " · click to see what it did meanwhile"),
                ),
            !onLabel && this.describeSample(track, time),
        );
    }
}
