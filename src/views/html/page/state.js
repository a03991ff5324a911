// All that the reader has chosen. It lives in the URL's fragment, so a link or a reload shows the
// same view, and Back undoes a step.
import { ROOT } from "./data.js";

/** @import { Data } from "./data.js" */

/**
 * A range is empty, or a start and an end. An id of -1, and an empty name, stand for "all".
 * @typedef {ReturnType<typeof defaults>} State
 */

export const TABS = ["top-down", "bottom-up", "functions", "source"];

/** @param {string} tab */
export function isGraph(tab) {
    return tab === "top-down" || tab === "bottom-up";
}

/** @param {Data} data */
function defaults(data) {
    return {
        tab: TABS[0],
        overview: "timeline",
        theme: "",
        search: "",
        sort: "self",
        ascending: false,
        routine: -1,
        graph: TABS[0], // the one that the zoom is of
        zoom: /** @type {number[]} */ ([]), // routines, from the root
        window: /** @type {number[]} */ ([]), // the range that the timeline shows

        measure: 0,
        state: "",
        process: "",
        origin: -1,
        pid: -1,
        thread: -1,
        range: /** @type {number[]} */ ([]),

        compare: data.compares,
        baseOrigin: data.compares ? 0 : -1,
        baseProcess: "",
        basePid: -1,
        baseThread: -1,
        baseRange: /** @type {number[]} */ ([]),
    };
}

/**
 * @param {string} text
 * @param {unknown} like
 */
function parseLike(text, like) {
    if (Array.isArray(like)) return text.split("-").map(Number);
    if (typeof like === "number") return Number(text);
    return typeof like === "boolean" ? text === "true" : text;
}

/**
 * What a URL may hold that would make no sense is left at its default.
 * @param {Data} data
 * @returns {Record<string, (value: any) => boolean>}
 */
function checks(data) {
    const among = (/** @type {unknown[]} */ list) => (/** @type {number} */ id) =>
        id === -1 || id in list;
    const range = (/** @type {number[]} */ [start, end]) => start < end && isFinite(end);
    return {
        tab: (tab) => TABS.includes(tab),
        overview: (name) => name === "heat",
        measure: (id) => id in data.measures,
        routine: (id) => id !== ROOT && among(data.routines)(id),
        origin: among(data.origins),
        baseOrigin: among(data.origins),
        thread: among(data.tracks),
        baseThread: among(data.tracks),
        range,
        baseRange: range,
        window: range,
    };
}

/**
 * @param {Data} data
 * @returns {State}
 */
export function readState(data) {
    /** @type {State & Record<string, unknown>} */
    const state = defaults(data);
    const valid = checks(data);
    for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
        if (!Object.keys(state).includes(key)) continue;
        const value = parseLike(text, state[key]);
        if (valid[key]?.(value) ?? true) state[key] = value;
    }
    return state;
}

/**
 * @param {Data} data
 * @param {State} state
 * @param {boolean} isStep  Back returns to the state before
 */
export function writeState(data, state, isStep) {
    /** @type {Record<string, unknown>} */
    const plain = defaults(data);
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(state))
        if (String(value) !== String(plain[key]))
            query.set(key, Array.isArray(value) ? value.join("-") : String(value));
    if (`${query}` !== location.hash.slice(1))
        history[isStep ? "pushState" : "replaceState"](null, "", `#${query}`);
}
