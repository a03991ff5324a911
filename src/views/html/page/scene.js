// What follows from a state, for the panels to draw. Each part is worked out when it is first
// asked for, and kept until what it depends on changes.
import { baselineTasks } from "./baseline.js";
import { Palette } from "./palette.js";
import { Search } from "./search.js";
import { Selves } from "./selves.js";
import { reshape } from "./shape.js";
import { NANOSECONDS_A_TICK, Weights, chosenEvents, chosenTracks, whileBusy } from "./weights.js";
import { count, duration, inBytes, percent, points } from "./words.js";

/** @import { Data } from "./data.js" */
/** @import { State } from "./state.js" */
/** @import { Choice } from "./weights.js" */

export const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

export class Scene {
    /**
     * @param {Data} data
     * @param {State} state
     * @param {(changes: Partial<State>, gesture: unknown) => void} changed
     */
    constructor(data, state, changed) {
        this.whole = data;
        this.shaped = { shape: "", data };
        this.state = state;
        this.changed = changed;
        /** @type {Map<string, {inputs: unknown[], value: any}>} */
        this.kept = new Map();
    }

    /** As the state's rules have shaped it. */
    get data() {
        const { shape } = this.state;
        if (`${shape}` !== this.shaped.shape)
            this.shaped = { shape: `${shape}`, data: reshape(this.whole, shape) };
        return this.shaped.data;
    }

    /** The share of what is chosen that those rules leave. */
    get shareLeft() {
        const { whole, choice, weights } = this;
        return this.keep("left", [weights], () => {
            const selves = new Selves(whole, false);
            const all = new Weights(whole, selves, chosenTracks(whole, choice), choice);
            return all.share(weights.whole);
        });
    }

    /**
     * @param {Partial<State>} changes
     * @param {unknown} gesture  changes in a row that have the same one are one step for Back
     */
    go(changes, gesture = null) {
        this.state = { ...this.state, ...changes };
        this.changed(changes, gesture);
    }

    /**
     * @template T
     * @param {string} name
     * @param {unknown[]} inputs
     * @param {() => T} make  called if the data or the inputs are not those of the last time
     * @returns {T}
     */
    keep(name, inputs, make) {
        inputs = [this.data, ...inputs];
        let kept = this.kept.get(name);
        if (!kept?.inputs.every((input, at) => input === inputs[at]))
            this.kept.set(name, (kept = { inputs, value: make() }));
        return kept.value;
    }

    /** @returns {Choice} */
    get choice() {
        const { measure, state, origins, process, pid, thread, range } = this.state;
        return { measure, state, origins, process, pid, thread, range };
    }

    /** Changes with the choice, but not with its range. */
    get subject() {
        return JSON.stringify({ ...this.choice, range: [] });
    }

    get selves() {
        const { inlinedSelf } = this.state;
        return this.keep("selves", [inlinedSelf], () => new Selves(this.data, inlinedSelf));
    }

    get weights() {
        const { data, selves, choice } = this;
        return this.keep(
            "weights",
            [selves, JSON.stringify(choice)],
            () => new Weights(data, selves, chosenTracks(data, choice), choice),
        );
    }

    get baseTasks() {
        const { data, state, subject } = this;
        const { baseOrigins, baseProcess, basePid, baseThread } = state;
        const isSameTime = `${state.baseRange}` === `${state.range}`;
        const inputs = [subject, `${baseOrigins}`, baseProcess, basePid, baseThread, isSameTime];
        return this.keep("baseTasks", inputs, () => baselineTasks(data, state));
    }

    /** The weights to compare with; or null if there are none, since then all would look new. */
    get base() {
        if (!this.state.compare) return null;
        const { data, selves, baseTasks } = this;
        const range = this.state.baseRange;
        const base = this.keep(
            "base",
            [selves, baseTasks, `${range}`],
            () => new Weights(data, selves, baseTasks.tracks, { ...this.choice, range }),
        );
        return base.samples ? base : null;
    }

    get search() {
        const text = this.state.search;
        return this.keep("search", [text], () => (text ? new Search(this.data, text) : null));
    }

    get palette() {
        const { theme } = this.state;
        const dark = theme ? theme === "dark" : PREFERS_DARK.matches;
        return this.keep("palette", [dark], () => new Palette(this.data, dark));
    }

    /** How busy each track is in the chosen event and state, at any time. */
    get trackWeights() {
        const { data, choice } = this;
        return this.keep("tracks", [choice.measure, choice.state], () => {
            const wanted = chosenEvents(data, whileBusy(data, choice));
            const { event, period } = data.samples;
            return new Map(
                data.tracks.map((track) => {
                    let sum = 0;
                    for (let row = track.samples.first; row < track.samples.end; row++)
                        if (wanted[event[row]]) sum += period[row];
                    return [track, sum];
                }),
            );
        });
    }

    /** The end of the longest recording that is shown. */
    get end() {
        return Math.max(0, ...this.state.origins.map((id) => this.data.origins[id].duration)) + 1;
    }

    /**
     * A weight in its unit.
     * @param {number} weight
     */
    amount(weight) {
        const { isTime, isBytes } = this.data.measures[this.state.measure];
        if (isBytes) return inBytes(weight);
        return isTime ? duration(weight / NANOSECONDS_A_TICK) : count(weight);
    }

    /**
     * How much larger a share of the whole has become since the baseline.
     * @param {number} weight
     * @param {number} before
     */
    change(weight, before) {
        return this.weights.share(weight) - (this.base?.share(before) ?? 0);
    }

    /**
     * Labelled figures for a weight, and for the baseline's if there is one.
     * @param {string} label
     * @param {number} weight
     * @param {number} before
     */
    figures(label, weight, before) {
        const rows = [[label, percent(this.weights.share(weight)), this.amount(weight)]];
        if (this.base)
            rows.push(
                ["baseline", percent(this.base.share(before)), this.amount(before)],
                ["change", points(this.change(weight, before)), "points"],
            );
        return rows;
    }
}
