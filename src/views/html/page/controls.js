// The menus, tabs, buttons and keys that change the state, and the labels that show it.
import { byId, fill, make, swatch } from "./dom.js";
import { KINDS } from "./palette.js";
import { TABS, isGraph } from "./state.js";
import { chosenTracks } from "./weights.js";
import { count, counted, duration, percent, period } from "./words.js";

/** @import { Kind, Track } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { State } from "./state.js" */
/** @typedef {[label: string, changes: Partial<State>]} Item */

const MENU_MOST = 500;
const EVERYONE = { process: "", pid: -1, thread: -1 };
const NO_BASELINE = {
    compare: false,
    baseOrigin: -1,
    baseProcess: "",
    basePid: -1,
    baseThread: -1,
    baseRange: [],
};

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
 * Tracks grouped by a key, heaviest first.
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
    return [...groups.values()].sort((a, b) => b.weight - a.weight).slice(0, MENU_MOST);
}

/** @param {Scene} scene */
function drawTaskMenus(scene) {
    const { data, choice } = scene;
    /** @type {Item[]} */
    const processes = [["All processes", { process: "", pid: -1 }]];
    const everyone = chosenTracks(data, { ...choice, ...EVERYONE });
    for (const { key: process, tracks } of grouped(scene, everyone, (track) => track.process)) {
        const pids = grouped(scene, tracks, (track) => track.pid).map(({ key }) => key);
        processes.push([`${process} ${pids.length > 1 ? "(all)" : pids[0]}`, { process, pid: -1 }]);
        for (const pid of pids.length > 1 ? pids.slice(0, MENU_MOST / 10) : [])
            processes.push([`\u2003${process} ${pid}`, { process, pid }]);
    }
    drawMenu(scene, "process", processes.length > 2 || choice.process ? processes : [], EVERYONE);

    const threads = grouped(
        scene,
        chosenTracks(data, { ...choice, thread: -1 }),
        (track) => track,
    ).map(
        ({ key }) =>
            /** @type {Item} */ ([`${key.name} ${key.tid}`, { thread: data.tracks.indexOf(key) }]),
    );
    const offered = threads.length > 1 || choice.thread >= 0;
    drawMenu(scene, "thread", offered ? [["All threads", { thread: -1 }], ...threads] : []);
}

/** @param {Scene} scene */
function drawMenus(scene) {
    const { data, state, choice } = scene;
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

    const origins = data.origins.map(
        ({ name, host }, id) => `#${id + 1} ${name}${host && ` on ${host}`}`,
    );
    const several = origins.length > 1 ? origins : [];
    /** @type {Item[]} */
    const recordings = several.map((label, origin) => [label, { origin }]);
    const all = choice.without < 0 ? "All recordings" : "The other recordings";
    drawMenu(scene, "origin", [[all, { origin: -1 }], ...recordings], EVERYONE);

    /** @type {Item[]} */
    const bases = several.map((label, baseOrigin) => [
        `Against ${label}`,
        { compare: true, baseOrigin },
    ]);
    drawMenu(scene, "against", [["Compare with…", {}], ...bases], NO_BASELINE);
    drawTaskMenus(scene);
}

/** @param {Scene} scene */
function drawLegend({ data, palette, base, weights }) {
    const entry = (/** @type {string} */ colour, /** @type {string} */ label) =>
        make("span", swatch(colour), label);
    const kinds = new Set(
        data.routines.filter((_, id) => id && weights.total[id]).map(({ kind }) => kind),
    );
    const entries = base
        ? [entry(palette.change(-1), "smaller share"), entry(palette.change(1), "larger share")]
        : /** @type {Kind[]} */ (Object.keys(KINDS))
              .filter((kind) => kinds.has(kind))
              .map((kind) => entry(palette.solid(kind), KINDS[kind].label));
    fill(byId("legend"), ...entries);
    const states = data.spanStates.map(
        (name, id) => data.spans.state.includes(id) && entry(palette.states[id], name),
    );
    fill(byId("spans"), ...states);
}

/** @param {Scene} scene */
function drawRangeLabels({ data, state }) {
    const { range, baseRange } = state;
    byId("hint").hidden = range.length > 0;
    byId("range").hidden = !range.length;
    if (range.length)
        fill(byId("range"), period(range), make("span.muted", duration(range[1] - range[0])));
    const isZoomed = state.window.length > 0 && (!range.length || `${range}` === `${state.window}`);
    fill(byId("magnify"), isZoomed ? "Zoom out" : "Zoom in");
    byId("magnify").hidden = state.overview !== "timeline" || !(isZoomed || range.length);
    byId("spans").hidden = state.overview !== "timeline" || state.compare;
    byId("baseline").hidden = !state.compare;
    const parts = [
        data.origins[state.baseOrigin]?.name,
        data.tracks[state.baseThread]?.name ?? state.baseProcess,
        state.basePid >= 0 && `process ${state.basePid}`,
        baseRange.length > 0 && period(baseRange),
    ];
    fill(byId("baseline"), `Baseline: ${parts.filter(Boolean).join(", ") || "everything"}`);
}

/** @param {Scene} scene */
export function drawControls(scene) {
    const { state, search, weights, palette, base } = scene;
    scene.keep("menus", [scene.subject], () => drawMenus(scene));
    scene.keep("legend", [weights, base, palette], () => drawLegend(scene));
    drawRangeLabels(scene);
    for (const tab of document.querySelectorAll("[role=tab]"))
        tab.ariaSelected = `${[state.tab, state.overview].includes(tab.getAttribute("value") ?? "")}`;
    byId("unzoom").hidden = !state.zoom.length || byId("graph").hidden;
    byId("nothing").hidden = weights.samples > 0;
    /** @type {HTMLInputElement} */ (byId("search")).value = state.search;
    scene.keep("matched", [search, weights], () => {
        const found = search?.routines.filter((matches, id) => matches && weights.total[id]).length;
        const share = search && percent(weights.share(search.matched(weights)));
        const how = search?.isLiteral ? ", as plain text" : "";
        fill(
            byId("matched"),
            share && make("b", share),
            search && ` in ${counted(found ?? 0, "function")}${how}`,
        );
    });
}

/**
 * What each button does, by its id.
 * @param {Scene} scene
 * @returns {Record<string, () => void>}
 */
function actionsOf(scene) {
    return {
        range: () => scene.go({ range: [] }),
        baseline: () => scene.go(NO_BASELINE),
        unzoom: () => scene.go({ zoom: [], routine: -1 }),
        theme: () => scene.nudge({ theme: scene.palette.dark ? "light" : "dark" }),
        help: () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
        magnify() {
            const { range, window } = scene.state;
            scene.go({ window: `${range}` === `${window}` ? [] : range });
        },
        pin() {
            const { origin, process, pid, thread, range } = scene.state;
            scene.go({
                compare: true,
                baseOrigin: origin,
                baseProcess: process,
                basePid: pid,
                baseThread: thread,
                baseRange: range,
            });
        },
    };
}

/**
 * Escape undoes the narrowest thing first.
 * @param {Scene} scene
 */
function widen(scene) {
    const { search, zoom, routine, range, window } = scene.state;
    if (search) scene.go({ search: "" });
    else if (zoom.length || routine >= 0) scene.go({ zoom: [], routine: -1 });
    else if (range.length) scene.go({ range: [] });
    else if (window.length) scene.go({ window: [] });
}

/** @param {Scene} scene */
export function connectControls(scene) {
    const actions = actionsOf(scene);
    for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
    const show = (/** @type {string} */ name) => {
        const isOtherGraph = isGraph(name) && name !== scene.state.graph;
        if (isOtherGraph) scene.go({ tab: name, graph: name, zoom: [] });
        else scene.go(TABS.includes(name) ? { tab: name } : { overview: name });
    };
    for (const tab of document.querySelectorAll("button"))
        if (tab.role === "tab") tab.onclick = () => show(tab.value);
    const search = /** @type {HTMLInputElement} */ (byId("search"));
    search.oninput = () => scene.nudge({ search: search.value });
    const focusView = () => byId(isGraph(scene.state.tab) ? "graph" : scene.state.tab).focus();

    /** @type {Record<string, () => void>} */
    const keys = {
        "/": () => search.select(),
        "?": actions.help,
        b: () => (scene.state.compare ? actions.baseline() : actions.pin()),
        d: actions.theme,
        h: () => show(scene.state.overview === "heat" ? "timeline" : "heat"),
        t: () => byId(scene.state.overview).focus(),
        z: actions.magnify,
        Escape: () => widen(scene),
    };
    TABS.forEach((tab, at) => (keys[at + 1] = () => (show(tab), focusView())));
    addEventListener("keydown", (event) => {
        if (
            event.altKey ||
            event.ctrlKey ||
            event.metaKey ||
            document.querySelector("dialog[open]")
        )
            return;
        if (event.target === search && event.key === "Enter") focusView();
        const isTyping = event.target === search || event.target instanceof HTMLSelectElement;
        if (!(event.key in keys) || (isTyping && event.key !== "Escape")) return;
        event.preventDefault();
        keys[event.key]();
        if (event.target === search) focusView();
    });
}

/** @param {Scene} scene */
export function drawHeadings({ data }) {
    const [{ name, host, duration: length }] = data.origins;
    const several = data.origins.length > 1;
    const facts = several
        ? [`${count(data.origins.length)} recordings`]
        : [name, host, duration(length)];
    document.title = `${data.title} – stethos`;
    fill(byId("title"), data.title);
    fill(byId("about"), facts.filter(Boolean).join(" · "));
    const quality = fill(byId("quality"), data.quality);
    quality.classList.toggle("doubtful", data.doubtful);
    if (several)
        quality.title = data.origins.map((each) => `${each.name}: ${each.quality}`).join("\n");
}
