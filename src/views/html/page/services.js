// CPU time by service, piled up along the wall clock. Only the sums of a store have it.
import { Pane, figureTable, make, showTip } from "./dom.js";
import { chooseRanges } from "./ranges.js";
import { Bins, NANOSECONDS_A_TICK, chosenTracks, whileBusy } from "./weights.js";
import { clockTime, duration, roundUp } from "./words.js";

/** @import { Track } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @typedef {{name: string, label: string, weights: Float64Array, total: number}} Service */

const LABELS = 190;
const RIGHT = 70;
const TOP = 10;
const BOTTOM = 24;
const ROW = 18;
const NAMED_MAX = 8;
const SECOND = 1e6;
const AXIS_SECONDS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400];

export class Services {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
        this.pane = new Pane("services", () => this.draw());
        const timesAt = (/** @type {MouseEvent} */ event) => this.rangeOf(this.stepAt(event));
        chooseRanges(scene, this.pane, timesAt, (event) => this.click(event));
        this.pane.canvas.addEventListener("pointermove", (event) => this.hover(event));
    }

    get origin() {
        return this.scene.data.origins[this.scene.state.origins[0]];
    }

    /** The busiest first, and then one for all the others, whose name is empty. */
    get chart() {
        const { data, choice, subject, end } = this.scene;
        return this.scene.keep("services", [subject], () => {
            const step = this.origin.step || end;
            const count = Math.max(Math.round(end / step), 1);
            const busy = whileBusy(data, choice);
            /** @type {Map<string, Track[]>} */
            const groups = new Map();
            for (const track of chosenTracks(data, { ...choice, process: "", pid: -1, thread: -1 }))
                if (!groups.get(track.process)?.push(track)) groups.set(track.process, [track]);
            /** @type {(name: string, label: string, tracks: Track[]) => Service} */
            const serviceOf = (name, label, tracks) => {
                const [weights] = new Bins(0, step, count, 1).addSamples(data, tracks, busy).layers;
                return { name, label, weights, total: weights.reduce((sum, more) => sum + more) };
            };
            const all = [...groups].map(([name, tracks]) => serviceOf(name, name, tracks));
            const services = all.filter(({ total }) => total).sort((a, b) => b.total - a.total);
            if (services.length > NAMED_MAX + 1) {
                const rest = services.splice(NAMED_MAX);
                const tracks = rest.flatMap(({ name }) => groups.get(name) ?? []);
                services.push(serviceOf("", `${rest.length} others`, tracks));
            }
            let peak = 0;
            for (let at = 0; at < count; at++)
                peak = Math.max(
                    peak,
                    services.reduce((sum, { weights }) => sum + weights[at], 0),
                );
            const unit = !busy.state || busy.state === "running" ? "CPUs" : "threads";
            return { services, step, count, peak, unit };
        });
    }

    /**
     * How many CPUs a weight keeps busy, or how many threads waiting.
     * @param {number} weight
     * @param {number} steps
     */
    level(weight, steps = 1) {
        return weight / NANOSECONDS_A_TICK / this.chart.step / steps;
    }

    /** @param {number} time */
    xAt(time) {
        const { step, count } = this.chart;
        const share = Math.min(time / step / count, 1);
        return Math.round(LABELS + share * (this.pane.width - LABELS - RIGHT));
    }

    /** @param {MouseEvent} event */
    stepAt({ offsetX }) {
        const { count } = this.chart;
        const share = (offsetX - LABELS) / (this.pane.width - LABELS - RIGHT);
        return Math.max(Math.min(Math.floor(share * count), count - 1), 0);
    }

    /** @param {number} at */
    rangeOf(at) {
        return [at * this.chart.step, (at + 1) * this.chart.step];
    }

    /** @param {MouseEvent} event */
    labelAt({ offsetX, offsetY }) {
        return offsetX < LABELS ? this.chart.services[Math.floor((offsetY - TOP) / ROW)] : undefined;
    }

    draw() {
        const pen = this.pane.begin();
        const { palette, state } = this.scene;
        const { services, count, peak } = this.chart;
        const floor = this.pane.height - BOTTOM;
        const scale = (floor - TOP) / (peak || 1);
        const [start = 0, end = Infinity] = state.range;
        const piled = new Float64Array(count);
        services.forEach((service, rank) => {
            const opacity = !state.process || state.process === service.name ? 1 : 0.25;
            pen.fillStyle = service.name ? palette.series(rank) : palette.solid("unknown");
            service.weights.forEach((weight, at) => {
                const [from, to] = this.rangeOf(at);
                const bottom = Math.round(floor - piled[at] * scale);
                const top = Math.round(floor - (piled[at] += weight) * scale);
                pen.globalAlpha = opacity * (to > start && from < end ? 1 : 0.4);
                pen.fillRect(this.xAt(from), top, this.xAt(to) - this.xAt(from), bottom - top);
            });
            pen.globalAlpha = 1;
            this.drawLabel(service, TOP + (rank + 0.5) * ROW);
        });
        this.drawAxes(floor);
        if (state.compare) this.outline(state.baseRange, palette.baseline, floor);
        this.outline(state.range, palette.accent, floor);
    }

    /**
     * The pen has the service's colour.
     * @param {Service} service
     * @param {number} y
     */
    drawLabel({ name, label, total }, y) {
        const { pane } = this;
        const { pen } = pane;
        const { palette, state } = this.scene;
        pen.fillRect(14, y - 5, 10, 10);
        pen.font = `12px ${palette.sans}`;
        pen.fillStyle = name && name === state.process ? palette.accent : palette.text;
        pane.write(label, 30, y, LABELS - 80, 6.5);
        const mean = this.level(total, this.chart.count).toFixed(2);
        pen.fillStyle = palette.muted;
        pen.fillText(mean, LABELS - 10 - pen.measureText(mean).width, y);
    }

    /** @param {number} floor */
    drawAxes(floor) {
        const { pen, width } = this.pane;
        const { palette, end } = this.scene;
        const rule = (/** @type {number[]} */ ...[x, y, wide, high]) => {
            pen.fillStyle = palette.rule;
            pen.fillRect(x, y, wide, high);
            pen.fillStyle = palette.muted;
        };
        pen.font = `11px ${palette.sans}`;
        rule(LABELS, floor, width - LABELS - RIGHT, 1);
        const top = this.level(this.chart.peak);
        const gap = roundUp((top * 1000) / 6) / 1000;
        for (let marks = 1; marks * gap <= top; marks++) {
            const y = Math.round(floor - ((floor - TOP) * marks * gap) / top);
            rule(width - RIGHT, y, 4, 1);
            const text = `${+(marks * gap).toFixed(3)} ${this.chart.unit}`;
            pen.fillText(text, width - RIGHT + 7, y, RIGHT - 9);
        }

        const least = (110 * end) / (width - LABELS - RIGHT) / SECOND;
        const seconds = AXIS_SECONDS.find((each) => each >= least);
        const step = (seconds ?? roundUp(least / 86400) * 86400) * SECOND;
        const start = Number(this.origin.start) / NANOSECONDS_A_TICK;
        const local = start - new Date(start / 1000).getTimezoneOffset() * 60 * SECOND;
        for (let time = Math.ceil(local / step) * step - local; time < end; time += step) {
            rule(this.xAt(time), floor, 1, 5);
            pen.fillText(clockTime(this.origin, time, step), this.xAt(time) + 3, floor + 13);
        }
    }

    /**
     * @param {number[]} range
     * @param {string} colour
     * @param {number} floor
     */
    outline(range, colour, floor) {
        const { pen } = this.pane;
        pen.fillStyle = colour;
        for (const time of range) pen.fillRect(this.xAt(time), 0, 1, floor);
    }

    /** @param {MouseEvent} event */
    click(event) {
        const name = this.labelAt(event)?.name;
        const { scene } = this;
        if (event.offsetX >= LABELS) scene.go({ range: [] });
        else if (name)
            scene.go({ process: name === scene.state.process ? "" : name, pid: -1, thread: -1 });
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const { services, step, unit } = this.chart;
        const service = this.labelAt(event);
        const onLabel = event.offsetX < LABELS;
        this.pane.canvas.style.cursor = onLabel ? (service?.name ? "pointer" : "") : "text";
        if (event.buttons || (onLabel && !service)) return showTip(event);
        if (service)
            return showTip(
                event,
                make("h3", service.label),
                make("p.muted", `${this.scene.amount(service.total)} in all`),
            );
        const at = this.stepAt(event);
        const rows = services
            .filter(({ weights }) => weights[at] >= 1)
            .map(({ label, weights }) => [label, this.level(weights[at]).toFixed(2), unit]);
        showTip(
            event,
            make("h3", `${clockTime(this.origin, at * step, step)}, for ${duration(step)}`),
            figureTable(rows),
        );
    }
}
