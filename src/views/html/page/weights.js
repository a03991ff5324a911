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
    return data.events.map(
        (event) =>
            event.measure === measure &&
            (!state || state === event.state || (state === "waiting" && event.waits)),
    );
}

export class Weights {
    /**
     * @param {Data} data
     * @param {Choice} choice
     */
    constructor(data, choice) {
        const { nodes, leaves, lines } = data;
        this.data = data;
        this.samples = 0;
        const byLeaf = this.weighLeaves(choice);

        /** Of each node, with its callees. */
        this.nodes = new Float64Array(nodes.routine.length);
        this.lines = new Float64Array(lines.length);
        for (let leaf = 0; leaf < byLeaf.length; leaf++) {
            this.nodes[leaves.node[leaf]] += byLeaf[leaf];
            this.lines[leaves.line[leaf]] += byLeaf[leaf];
        }
        /** Of each node alone. */
        this.own = this.nodes.slice();
        for (let node = this.nodes.length; --node > 0;)
            this.nodes[nodes.parent[node]] += this.nodes[node];
        this.whole = this.nodes[0];

        /** Of each routine alone, and with its callees. */
        this.self = new Float64Array(data.routines.length);
        lines.forEach((line, id) => (this.self[line.routine] += this.lines[id]));
        this.total = this.sumOnce((node) => nodes.routine[node]);
    }

    /**
     * A wait is sampled at its end, and counts as far as it lies within the range.
     * @private
     * @param {Choice} choice
     */
    weighLeaves(choice) {
        const { samples, leaves, events } = this.data;
        const byLeaf = new Float64Array(leaves.node.length);
        const wanted = chosenEvents(this.data, choice);
        const [start = -Infinity, end = Infinity] = choice.range;
        let count = 0;
        for (const track of chosenTracks(this.data, choice)) {
            for (
                let row = rowAt(samples.time, track.samples, start);
                row < track.samples.end;
                row++
            ) {
                const leaf = samples.leaf[row];
                const time = samples.time[row];
                const event = leaves.event[leaf];
                let weight = samples.period[row];
                if (!wanted[event]) continue;
                if (events[event].waits) {
                    weight = Math.min(weight, (time - start) * NANOSECONDS_A_TICK);
                    weight -= Math.max(time - end, 0) * NANOSECONDS_A_TICK;
                    if (weight <= 0) continue;
                } else if (time >= end) continue;
                byLeaf[leaf] += weight;
                count++;
            }
        }
        this.samples = count;
        return byLeaf;
    }

    /**
     * Adds each node's weight to a routine, or to none. A sample counts once for each routine,
     * however often a recursion brings it there.
     * @private
     * @param {(node: number) => number} routineOf
     */
    sumOnce(routineOf) {
        const { end } = this.data.nodes;
        const sums = new Float64Array(this.data.routines.length);
        const countedUntil = new Uint32Array(sums.length);
        for (let node = 0; node < end.length; node = this.nodes[node] ? node + 1 : end[node]) {
            const routine = routineOf(node);
            if (routine < 0 || node < countedUntil[routine]) continue;
            sums[routine] += this.nodes[node];
            countedUntil[routine] = end[node];
        }
        return sums;
    }

    /** @param {number} callee */
    callers(callee) {
        const { routine, parent } = this.data.nodes;
        return this.sumOnce((node) =>
            routine[node] === callee && parent[node] ? routine[parent[node]] : -1,
        );
    }

    /** @param {number} caller */
    callees(caller) {
        const { routine, parent } = this.data.nodes;
        return this.sumOnce((node) =>
            node && routine[parent[node]] === caller ? routine[node] : -1,
        );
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
        const { time, leaf, period } = data.samples;
        const wanted = chosenEvents(data, choice);
        const ticks = data.measures[choice.measure].isTime ? 1 / NANOSECONDS_A_TICK : 0;
        for (const { samples } of tracks)
            for (let row = rowAt(time, samples, this.start); row < samples.end; row++)
                if (wanted[data.leaves.event[leaf[row]]]) {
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
