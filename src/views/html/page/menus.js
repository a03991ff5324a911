// The menus of recordings, events, states, processes and threads.
import { byId, fill } from "./dom.js";
import { NO_BASELINE } from "./state.js";
import { chosenTracks } from "./weights.js";

/** @import { Track } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { State } from "./state.js" */
/** @typedef {[label: string, changes: Partial<State>]} Item */

const MENU_MAX = 500;
const EVERYONE = { process: "", pid: -1, thread: -1 };

/**
 * The last item that agrees with the state is the chosen one. A menu without a choice is hidden.
 * @param {Scene} scene
 * @param {string} id
 * @param {Item[]} items
 * @param {Partial<State>} also  what any choice resets
 */
function drawMenu(scene, id, items, also = {}) {
    const menu = /** @type {HTMLSelectElement} */ (byId(id));
    /** @type {Record<string, unknown>} */
    const state = scene.state;
    const agrees = items.map(([, changes]) =>
        Object.entries(changes).every(([key, value]) => `${value}` === `${state[key]}`),
    );
    fill(menu, ...items.map(([label]) => new Option(label)));
    menu.selectedIndex = agrees.lastIndexOf(true);
    menu.onchange = () => scene.go({ ...also, ...items[menu.selectedIndex][1] });
    menu.hidden = items.length < 2;
}

/**
 * Tracks grouped by a key, busiest first.
 * @template Key
 * @param {Scene} scene
 * @param {Track[]} tracks
 * @param {(track: Track) => Key} keyOf
 */
function grouped({ trackWeights }, tracks, keyOf) {
    /** @type {Map<Key, {key: Key, weight: number, tracks: Track[]}>} */
    const groups = new Map();
    for (const track of tracks) {
        const key = keyOf(track);
        const group = groups.get(key) ?? { key, weight: 0, tracks: [] };
        group.weight += trackWeights.get(track) ?? 0;
        group.tracks.push(track);
        groups.set(key, group);
    }
    return [...groups.values()].sort((a, b) => b.weight - a.weight).slice(0, MENU_MAX);
}

/** @param {Scene} scene */
function drawTaskMenus(scene) {
    const { data, choice } = scene;
    const areSums = data.origins.every(({ step }) => step);
    /** @type {Item[]} */
    const processes = [[areSums ? "All services" : "All processes", { process: "", pid: -1 }]];
    const everyone = chosenTracks(data, { ...choice, ...EVERYONE });
    for (const { key: process, tracks } of grouped(scene, everyone, (track) => track.process)) {
        const pids = grouped(scene, tracks, (track) => track.pid).map(({ key }) => key);
        const which = areSums ? "" : pids.length > 1 ? " (all)" : ` ${pids[0]}`;
        processes.push([process + which, { process, pid: -1 }]);
        for (const pid of pids.length > 1 ? pids.slice(0, MENU_MAX / 10) : [])
            processes.push([`\u2003${process} ${pid}`, { process, pid }]);
    }
    drawMenu(scene, "process", processes.length > 2 || choice.process ? processes : [], EVERYONE);

    const label = (/** @type {Track} */ { name, tid, process }) =>
        areSums ? `${name} of ${process}` : `${name} ${tid}`;
    const threads = grouped(
        scene,
        chosenTracks(data, { ...choice, thread: -1 }),
        (track) => track,
    ).map(
        ({ key }) =>
            /** @type {Item} */ ([label(key), { thread: data.tracks.indexOf(key) }]),
    );
    const offered = threads.length > 1 || choice.thread >= 0;
    drawMenu(scene, "thread", offered ? [["All threads", { thread: -1 }], ...threads] : []);
}

/** @param {Scene} scene */
function drawRecordingMenus(scene) {
    const { data, state } = scene;
    const all = [...data.origins.keys()];
    const allBut = (/** @type {number} */ id) => all.filter((other) => other !== id);
    const labels = data.origins.map(
        ({ name, host }, id) => `#${id + 1} ${name}${host && ` on ${host}`}`,
    );
    const several = labels.length > 1 ? labels : [];

    /** @type {Item[]} */
    const recordings = [["All recordings", { origins: all }]];
    const absent = all.filter((id) => !state.origins.includes(id));
    for (const id of new Set([absent, state.baseOrigins].filter((ids) => ids.length === 1).flat()))
        if (all.length > 2) recordings.push([`All but #${id + 1}`, { origins: allBut(id) }]);
    several.forEach((label, id) => recordings.push([label, { origins: [id] }]));
    drawMenu(scene, "origin", recordings, EVERYONE);

    /** @type {Item[]} */
    const bases = several.map((label, id) => {
        const others = state.origins.filter((other) => other !== id);
        const origins = others.length ? others : allBut(id);
        return [`Against ${label}`, { compare: true, baseOrigins: [id], origins }];
    });
    const reset = { ...NO_BASELINE, pid: -1, thread: -1 };
    drawMenu(scene, "against", [["Compare with…", {}], ...bases], reset);
}

/** @param {Scene} scene */
export function drawMenus(scene) {
    const { data, state } = scene;
    drawMenu(
        scene,
        "event",
        data.measures.map(({ name }, measure) => [name, { measure }]),
        { state: "" },
    );

    const events = data.events.filter((event) => event.measure === state.measure && event.state);
    const names = events.map((event) => event.state);
    if (names.includes("running")) names.splice(1, 0, "waiting");
    /** @type {Item[]} */
    const states = [...new Set(names)].map((name) => [
        name[0].toUpperCase() + name.slice(1),
        { state: name },
    ]);
    drawMenu(scene, "state", [["All states", { state: "" }], ...states]);

    /** @type {Item[]} */
    const selves = [
        ["Inlined: part of caller", { inlinedSelf: false }],
        ["Inlined: on their own", { inlinedSelf: true }],
    ];
    const hasInlined = data.lines.some((line) => line.innermost !== line.real);
    drawMenu(scene, "inlined", hasInlined ? selves : []);
    drawRecordingMenus(scene);
    drawTaskMenus(scene);
}
