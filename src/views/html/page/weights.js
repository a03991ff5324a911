// Adds up the chosen samples: by node, routine and line, and over time.
import { ROOT, rowAt } from "./data.js";

/** @import { Data, Track } from "./data.js" */

/**
 * Which samples count. The fields are those of a State; `without` is a recording to leave out.
 * @typedef {Pick<import("./state.js").State, "measure" | "state" | "process" | "origin" | "pid" |
 *     "thread" | "range"> & {without: number}} Choice
 */

export const NANOSECONDS_A_TICK = 1000;

/**
 * The tracks that a choice is of.
 * @param {Data} data
 * @param {Choice} choice
 */
export function chosenTracks(data, choice) {
    return data.tracks.filter(
        (track, id) =>
            (choice.origin < 0
                ? track.origin !== choice.without
                : track.origin === choice.origin) &&
            (!choice.process || track.process === choice.process) &&
            (choice.pid < 0 || track.pid === choice.pid) &&
            (choice.thread < 0 || id === choice.thread),
    );
}

/**
 * For each event, whether a choice is of it.
 * @param {Data} data
 * @param {Choice} choice
 */
export function chosenEvents(data, { measure, state }) {
    const isInState = (/** @type {Data["events"][0]} */ event) =>
        !state || state === event.state || (state === "waiting" && event.waits);
    return Uint8Array.from(
        data.events,
        (event) => +(event.measure === measure && isInState(event)),
    );
}

/**
 * Adds each weight to the sum that its owner names.
 * @param {Float64Array} weights
 * @param {Uint32Array} owners
 * @param {number} count  of the sums
 */
function gather(weights, owners, count) {
    const sums = new Float64Array(count);
    for (let at = 0; at < weights.length; at++) sums[owners[at]] += weights[at];
    return sums;
}

/**
 * @param {Float64Array} weights
 * @param {Uint32Array} parent
 */
function carryUp(weights, parent) {
    for (let node = weights.length - 1; node > 0; node--) weights[parent[node]] += weights[node];
    return weights;
}

export class Weights {
    /**
     * @param {Data} data
     * @param {Choice} choice
     */
    constructor(data, choice) {
        this.data = data;
        this.samples = 0;
        const byLeaf = this.weighLeaves(choice);
        /** Of each line. */
        this.lines = gather(byLeaf, data.leaves.line, data.lines.length);
        /** Of each node alone, and with its callees. */
        this.own = gather(byLeaf, data.leaves.node, data.nodes.parent.length);
        this.nodes = carryUp(this.own.slice(), data.nodes.parent);
        this.whole = this.nodes[0];
        /** Of each routine alone, and with its callees. */
        this.self = gather(
            this.lines,
            Uint32Array.from(data.lines, (line) => line.routine),
            data.routines.length,
        );
        this.total = this.weighRoutines();
    }

    /**
     * A wait is sampled at its end, and counts as far as it lies within the range.
     * @private
     * @param {Choice} choice
     */
    weighLeaves(choice) {
        const { time, event, leaf, period } = this.data.samples;
        const byLeaf = new Float64Array(this.data.leaves.node.length);
        const wanted = chosenEvents(this.data, choice);
        const waits = Uint8Array.from(this.data.events, (each) => +each.waits);
        const [start = -Infinity, end = Infinity] = choice.range;
        let count = 0;
        for (const { samples } of chosenTracks(this.data, choice)) {
            const beyond = rowAt(time, samples, end);
            const last = waits.includes(1) ? samples.end : beyond;
            for (let row = rowAt(time, samples, start); row < last; row++) {
                let weight = period[row];
                if (!wanted[event[row]]) continue;
                if (waits[event[row]]) {
                    weight = Math.min(weight, (time[row] - start) * NANOSECONDS_A_TICK);
                    weight -= Math.max(time[row] - end, 0) * NANOSECONDS_A_TICK;
                    if (weight <= 0) continue;
                } else if (row >= beyond) continue;
                byLeaf[leaf[row]] += weight;
                count++;
            }
        }
        this.samples = count;
        return byLeaf;
    }

    /**
     * A sample counts once for each routine, however often a recursion brings it there.
     * @private
     */
    weighRoutines() {
        const { routine, end } = this.data.nodes;
        const { nodes } = this;
        const sums = new Float64Array(this.data.routines.length);
        const countedUntil = new Uint32Array(sums.length);
        for (let node = 0; node < end.length; node = nodes[node] ? node + 1 : end[node]) {
            if (node < countedUntil[routine[node]]) continue;
            sums[routine[node]] += nodes[node];
            countedUntil[routine[node]] = end[node];
        }
        return sums;
    }

    /**
     * By routine, the weight of the calls to one routine and from it; each sample once.
     * @param {number} id
     */
    neighbours(id) {
        const { routine, parent, end } = this.data.nodes;
        const calls = [];
        const callees = [];
        for (let node = 0; (node = routine.indexOf(id, node + 1)) > 0;) {
            if (parent[node]) calls.push(node);
            for (let callee = node + 1; callee < end[node]; callee = end[callee])
                callees.push(callee);
        }
        const sum = (/** @type {Iterable<number>} */ nodes, /** @type {boolean} */ byCaller) => {
            const sums = new Float64Array(this.total.length);
            const countedUntil = new Uint32Array(sums.length);
            for (const node of nodes) {
                const other = routine[byCaller ? parent[node] : node];
                if (node < countedUntil[other]) continue;
                sums[other] += this.nodes[node];
                countedUntil[other] = end[node];
            }
            return sums;
        };
        return { callers: sum(calls, true), callees: sum(Uint32Array.from(callees).sort(), false) };
    }

    /** @param {number} weight */
    share(weight) {
        return this.whole ? weight / this.whole : 0;
    }
}

/** What a regular expression finds. It ignores case unless it has a capital. */
export class Search {
    /**
     * @param {Data} data
     * @param {string} text  taken literally if it is no expression, as "operator(" is not
     */
    constructor(data, text) {
        const flags = /[A-Z]/.test(text.replace(/\\./g, "")) ? "" : "i";
        let pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);
        this.isLiteral = false;
        try {
            pattern = new RegExp(text, flags);
        } catch {
            this.isLiteral = true;
        }
        this.routines = data.routines.map(({ name }, id) => id !== ROOT && pattern.test(name));

        /** Whether each node has a match on its stack. */
        this.nodes = new Uint8Array(data.nodes.routine.length);
        for (let node = 1; node < this.nodes.length; node++)
            this.nodes[node] =
                this.nodes[data.nodes.parent[node]] | +this.routines[data.nodes.routine[node]];
    }

    /** @param {Weights} weights */
    matched(weights) {
        let sum = 0;
        for (let node = 0; node < this.nodes.length; node++)
            sum += this.nodes[node] * weights.own[node];
        return sum;
    }
}

/** Weight in equal slices of time, kept apart in layers. */
export class Bins {
    /**
     * @param {number} start
     * @param {number} step
     * @param {number} count
     * @param {number} layers
     */
    constructor(start, step, count, layers) {
        this.start = start;
        this.step = step;
        this.count = count;
        this.layers = Array.from({ length: layers }, () => new Float64Array(count));
    }

    /**
     * Spreads a weight evenly from one time to another.
     * @param {number} layer
     * @param {number} from
     * @param {number} to
     * @param {number} weight
     */
    add(layer, from, to, weight) {
        const bins = this.layers[layer];
        const left = (from - this.start) / this.step;
        const right = (to - this.start) / this.step;
        if (right < 0 || left >= this.count) return;
        if (Math.floor(left) === Math.floor(right)) bins[Math.floor(left)] += weight;
        else
            for (let bin = Math.max(Math.floor(left), 0); bin < Math.min(right, this.count); bin++)
                bins[bin] +=
                    (weight * (Math.min(right, bin + 1) - Math.max(left, bin))) / (right - left);
    }

    /**
     * A sample of time stands for the period before it; any other, for its moment.
     * @param {Data} data
     * @param {Track[]} tracks
     * @param {Choice} choice
     * @param {Uint8Array} [layerByLeaf]
     */
    addSamples(data, tracks, choice, layerByLeaf) {
        const { time, event, leaf, period } = data.samples;
        const wanted = chosenEvents(data, choice);
        const ticks = data.measures[choice.measure].isTime ? 1 / NANOSECONDS_A_TICK : 0;
        for (const { samples } of tracks)
            for (let row = rowAt(time, samples, this.start); row < samples.end; row++)
                if (wanted[event[row]]) {
                    const layer = layerByLeaf ? layerByLeaf[leaf[row]] : 0;
                    this.add(layer, time[row] - period[row] * ticks, time[row], period[row]);
                }
        return this;
    }

    /** @param {number} bin */
    sum(bin) {
        return this.layers.reduce((sum, layer) => sum + layer[bin], 0);
    }

    peak() {
        let peak = 0;
        for (let bin = 0; bin < this.count; bin++) peak = Math.max(peak, this.sum(bin));
        return peak;
    }
}
