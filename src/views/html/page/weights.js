// Adds up the chosen samples: by node, routine and line, and over time.
import { rowAt } from "./data.js";

/** @import { Data, Track } from "./data.js" */
/** @import { Selves } from "./selves.js" */

/**
 * Which samples count.
 * @typedef {Pick<import("./state.js").State, "measure" | "state" | "origins" | "process" | "pid" |
 *     "thread" | "range">} Choice
 */

export const NANOSECONDS_A_TICK = 1000;

/**
 * The tracks that a choice is of.
 * @param {Data} data
 * @param {Choice} choice
 */
export function chosenTracks(data, choice) {
    const origins = new Set(choice.origins);
    return data.tracks.filter(
        (track, id) =>
            origins.has(track.origin) &&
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
 * The same choice, of running time alone unless it names a state. Together, running and waiting
 * make every thread and every moment look alike.
 * @param {Data} data
 * @param {Choice} choice
 */
export function whileBusy(data, choice) {
    const runs = data.events.some(
        (event) => event.measure === choice.measure && event.state === "running",
    );
    return { ...choice, state: choice.state || (runs ? "running" : "") };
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
     * @param {Selves} selves
     * @param {Track[]} tracks
     * @param {Choice} choice  of events and times
     */
    constructor(data, selves, tracks, choice) {
        this.data = data;
        this.samples = 0;
        const byLeaf = this.weighLeaves(tracks, choice);
        const { parent } = data.nodes;
        /** Of each line. */
        this.lines = gather(byLeaf, selves.lineOfLeaf, data.lines.length);
        /** Of each node: its self, and all that has it on the stack. */
        this.own = gather(byLeaf, selves.nodeOfLeaf, parent.length);
        this.nodes = carryUp(gather(byLeaf, data.leaves.node, parent.length), parent);
        this.whole = this.nodes[0];
        /** The same of each routine. */
        this.self = gather(this.lines, selves.routineOfLine, data.routines.length);
        this.total = this.weighRoutines();
    }

    /**
     * A wait is sampled at its end, and counts as far as it lies within the range.
     * @private
     * @param {Track[]} tracks
     * @param {Choice} choice
     */
    weighLeaves(tracks, choice) {
        const { time, event, leaf, period, repeats } = this.data.samples;
        const byLeaf = new Float64Array(this.data.leaves.node.length);
        const wanted = chosenEvents(this.data, choice);
        const waits = Uint8Array.from(this.data.events, (each) => +each.waits);
        const [start = -Infinity, end = Infinity] = choice.range;
        let count = 0;
        for (const { samples, origin } of tracks) {
            const areSums = this.data.origins[origin].step > 0;
            const beyond = rowAt(time, samples, end);
            const last = waits.includes(1) ? samples.end : beyond;
            for (let row = rowAt(time, samples, start); row < last; row++) {
                let weight = period[row];
                if (!wanted[event[row]]) continue;
                if (waits[event[row]] && !areSums) {
                    weight = Math.min(weight, (time[row] - start) * NANOSECONDS_A_TICK);
                    weight -= Math.max(time[row] - end, 0) * NANOSECONDS_A_TICK;
                    if (weight <= 0) continue;
                } else if (row >= beyond) continue;
                byLeaf[leaf[row]] += weight;
                count += areSums ? 1 + repeats[row] : 1;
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
     * A sample of time stands for the period before it; a sum, for its step; any other, for its
     * moment.
     * @param {Data} data
     * @param {Track[]} tracks
     * @param {Choice} choice
     * @param {Uint8Array} [layerByLeaf]
     */
    addSamples(data, tracks, choice, layerByLeaf) {
        const { time, event, leaf, period } = data.samples;
        const wanted = chosenEvents(data, choice);
        const ticks = data.measures[choice.measure].isTime ? 1 / NANOSECONDS_A_TICK : 0;
        for (const { samples, origin } of tracks) {
            const around = data.origins[origin].step / 2;
            for (let row = rowAt(time, samples, this.start - around); row < samples.end; row++)
                if (wanted[event[row]]) {
                    const layer = layerByLeaf ? layerByLeaf[leaf[row]] : 0;
                    const from = time[row] - (around || period[row] * ticks);
                    this.add(layer, from, time[row] + around, period[row]);
                }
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
