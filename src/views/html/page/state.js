// All that the reader has chosen. address.js keeps it in the URL.

/** @import { Data } from "./data.js" */

/**
 * A range is empty, or a start and an end. An id of -1, and an empty name, stand for "all".
 * @typedef {ReturnType<typeof defaults>} State
 */

export const TABS = ["top-down", "bottom-up", "functions", "source"];

export const NO_BASELINE = {
    compare: false,
    baseOrigins: /** @type {number[]} */ ([]),
    baseProcess: "",
    basePid: -1,
    baseThread: -1,
    baseRange: /** @type {number[]} */ ([]),
};

/** @param {string} tab */
export function isGraph(tab) {
    return tab === "top-down" || tab === "bottom-up";
}

/**
 * The ways to show time, the usual one first. Sums do not say when in a second their samples fell.
 * @param {Pick<Data, "origins">} data
 */
export function overviews({ origins }) {
    return origins.every(({ step }) => step) ? ["services", "timeline"] : ["timeline", "heat"];
}

/** @param {Data} data */
export function defaults(data) {
    return {
        tab: TABS[0],
        overview: overviews(data)[0],
        theme: "",
        search: "",
        sort: "self",
        ascending: false,
        inlinedSelf: false, // inlined calls have self weight of their own
        routine: -1,
        graph: TABS[0], // the one that the zoom is of
        zoom: /** @type {number[]} */ ([]), // routines, from the root
        shape: /** @type {number[]} */ ([]), // see reshape()
        window: /** @type {number[]} */ ([]), // the range that the timeline shows

        measure: data.measure,
        state: "",
        origins: [...data.origins.keys()].slice(data.compares ? 1 : 0),
        process: "",
        pid: -1,
        thread: -1,
        range: /** @type {number[]} */ ([]),

        ...NO_BASELINE,
        compare: data.compares,
        baseOrigins: data.compares ? [0] : [],
    };
}
