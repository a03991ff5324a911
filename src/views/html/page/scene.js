// What follows from a state, for the panels to draw. Each part is worked out when it is first
// asked for, and kept until what it depends on changes.
import { Palette } from "./palette.js";
import { count, duration, percent, points } from "./words.js";
import { NANOSECONDS_A_TICK, Search, Weights, chosenEvents } from "./weights.js";

/** @import { Data } from "./data.js" */
/** @import { State } from "./state.js" */
/** @import { Choice } from "./weights.js" */

export const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

export class Scene {
    /**
     * @param {Data} data
     * @param {State} state
     * @param {(isStep: boolean) => void} changed
     */
    constructor(data, state, changed) {
        this.data = data;
        this.state = state;
        this.changed = changed;
        /** @type {Map<string, {inputs: unknown[], value: any}>} */
        this.kept = new Map();
    }

    /** @param {Partial<State>} changes */
    go(changes) {
        this.state = { ...this.state, ...changes };
        this.changed(true);
    }

    /**
     * The same for a change too small for Back to stop at, such as a letter of a search.
     * @param {Partial<State>} changes
     */
    nudge(changes) {
        this.state = { ...this.state, ...changes };
        this.changed(false);
    }

    /**
     * @template T
     * @param {string} name
     * @param {unknown[]} inputs
     * @param {() => T} make  called if the inputs are not those of the last time
     * @returns {T}
     */
    keep(name, inputs, make) {
        let kept = this.kept.get(name);
        if (!kept?.inputs.every((input, at) => input === inputs[at]))
            this.kept.set(name, (kept = { inputs, value: make() }));
        return kept.value;
    }

    /** @returns {Choice} */
    get choice() {
        const { measure, state, process, origin, pid, thread, range } = this.state;
        const without = this.state.compare ? this.state.baseOrigin : -1;
        return { measure, state, process, origin, pid, thread, range, without };
    }

    /** Changes with the choice, but not with its range. */
    get subject() {
        return JSON.stringify({ ...this.choice, range: [] });
    }

    get weights() {
        const { data, choice } = this;
        return this.keep("weights", [JSON.stringify(choice)], () => new Weights(data, choice));
    }

    /** The weights to compare with, if any. A baseline of all tasks follows the chosen process. */
    get base() {
        const { compare, baseOrigin: origin, basePid: pid, baseThread: thread } = this.state;
        const process = this.state.baseProcess || (pid < 0 && thread < 0 ? this.state.process : "");
        const range = this.state.baseRange;
        const choice = { ...this.choice, origin, process, pid, thread, range };
        const inputs = [compare && JSON.stringify(choice)];
        return this.keep("base", inputs, () => (compare ? new Weights(this.data, choice) : null));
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

    /** Each track's weight in the chosen event and state, at any time. */
    get trackWeights() {
        const { data, choice } = this;
        return this.keep("tracks", [choice.measure, choice.state], () => {
            const wanted = chosenEvents(data, choice);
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
        const { origin, without } = this.choice;
        const shown = this.data.origins.filter((_, id) =>
            origin < 0 ? id !== without : id === origin,
        );
        return Math.max(0, ...shown.map((each) => each.duration)) + 1;
    }

    /**
     * A weight in its unit.
     * @param {number} weight
     */
    amount(weight) {
        const { isTime } = this.data.measures[this.state.measure];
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
