// A state as the URL's fragment, so that a link or a reload shows the same view.
//
// Functions, threads and events go by name. When the page is made anew, an old address then finds
// the same ones or none. Whatever else makes no sense is left at its default.
import { RULES } from "./shape.js";
import { TABS, defaults, isGraph, overviews } from "./state.js";
import { hashOf } from "./words.js";

/** @import { Data } from "./data.js" */
/** @import { State } from "./state.js" */
/**
 * How a field is written, and read back; `read` gives undefined for nonsense.
 * @typedef {{write: (value: any) => string, read: (text: string) => unknown}} Format
 */

/**
 * For the ids of a list. Each is written as its name and what tells it from namesakes, and is read
 * back by both, or else by a name that no other has.
 * @param {string[][]} items  those two for each
 * @param {string} joint  comes between them
 * @returns {Format}
 */
function byName(items, joint) {
    /** @type {Map<string, number | undefined>} */
    const ids = new Map();
    items.forEach(([name, detail], id) => {
        for (const key of [name, name + joint + detail])
            ids.set(key, ids.has(key) ? undefined : id);
    });
    return {
        write: (id) => items[id].join(joint),
        read: (text) =>
            ids.get(text) ?? ids.get(text.slice(0, Math.max(text.lastIndexOf(joint), 0))),
    };
}

/**
 * @param {unknown[]} values
 * @returns {Format}
 */
function oneOf(values) {
    return { write: String, read: (text) => values.find((value) => `${value}` === text) };
}

/**
 * @param {(list: number[]) => boolean} isValid
 * @returns {Format}
 */
function numbers(isValid) {
    return {
        write: (list) => list.join("-"),
        read(text) {
            const list = text.split("-").map(Number);
            return isValid(list) ? list : undefined;
        },
    };
}

/**
 * A path of routines. It may be long, and so may each name, so their hashes stand for them.
 * @param {string[][]} names
 * @returns {Format}
 */
function path(names) {
    const hashes = names.map(([name, binary]) => [hashOf(name), hashOf(binary) % 36 ** 3]);
    const step = byName(
        hashes.map((pair) => pair.map((hash) => hash.toString(36))),
        ".",
    );
    return {
        write: (ids) => ids.map(step.write).join("-"),
        read(text) {
            const ids = text.split("-").map(step.read);
            return ids.includes(undefined) ? undefined : ids;
        },
    };
}

/**
 * Pairs of a rule and a routine.
 * @param {Format} routines  a path
 * @returns {Format}
 */
function rules(routines) {
    /** @type {(shape: number[], part: number) => number[]} */
    const every = (shape, part) => shape.filter((_, at) => at % 2 === part);
    return {
        write: (shape) => `${every(shape, 0).join("")}_${routines.write(every(shape, 1))}`,
        read(text) {
            const [digits, names = ""] = text.split("_");
            const ids = /** @type {number[] | undefined} */ (routines.read(names));
            const kinds = [...digits].map(Number);
            if (ids?.length !== kinds.length || !kinds.every((kind) => kind in RULES)) return;
            return kinds.flatMap((kind, at) => [kind, ids[at]]);
        },
    };
}

/**
 * @template T
 * @param {() => T} make
 */
function once(make) {
    /** @type {T | undefined} */
    let made;
    return () => (made ??= make());
}

/**
 * A large program's tables of names are made only once an address needs them.
 * @param {Data} data
 * @returns {Partial<Record<string, () => Format>>}
 */
function formatsOf({ routines, tracks, measures, events, origins }) {
    const routineNames = () => routines.map(({ name, binary }) => [name, binary]);
    const thread = once(() =>
        byName(
            tracks.map(({ name, tid, origin }) => [name, `${tid}.${origin}`]),
            "@",
        ),
    );
    const process = () => oneOf(tracks.map((track) => track.process));
    const pid = () => oneOf(tracks.map((track) => track.pid));
    const range = () => numbers(([start, end]) => start < end && isFinite(end));
    const recordings = () => numbers((ids) => ids.every((id) => id in origins));
    const flag = () => oneOf([true, false]);
    return {
        tab: () => oneOf(TABS),
        graph: () => oneOf(TABS.filter(isGraph)),
        overview: () => oneOf(overviews({ origins })),
        ascending: flag,
        inlinedSelf: flag,
        compare: flag,
        routine: once(() => byName(routineNames(), "@")),
        zoom: once(() => path(routineNames())),
        shape: once(() => rules(path(routineNames()))),
        measure: () =>
            byName(
                measures.map(({ name }, id) => [name, `${id}`]),
                "@",
            ),
        state: () => oneOf(["waiting", ...events.map((event) => event.state)]),
        origins: recordings,
        baseOrigins: recordings,
        process,
        baseProcess: process,
        pid,
        basePid: pid,
        thread,
        baseThread: thread,
        range,
        baseRange: range,
        window: range,
    };
}

export class Address {
    /** @param {Data} data */
    constructor(data) {
        /** @type {State & Record<string, unknown>} */
        this.defaults = defaults(data);
        this.formats = formatsOf(data);
    }

    /**
     * @param {string} fragment
     * @returns {State}
     */
    read(fragment) {
        const state = { ...this.defaults };
        for (const [key, text] of new URLSearchParams(fragment)) {
            if (!Object.hasOwn(state, key)) continue;
            const format = this.formats[key]?.();
            state[key] = (format ? format.read(text) : text) ?? state[key];
        }
        return state;
    }

    /** @param {State} state */
    write(state) {
        const query = new URLSearchParams();
        for (const [key, value] of Object.entries(state))
            if (`${value}` !== `${this.defaults[key]}`)
                query.set(key, this.formats[key]?.().write(value) ?? `${value}`);
        return `${query}`;
    }
}
