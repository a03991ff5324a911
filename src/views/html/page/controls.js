// The tabs, buttons and keys that change the state, and the labels that show it.
import { byId, fill, make, swatch } from "./dom.js";
import { drawMenus } from "./menus.js";
import { KINDS } from "./palette.js";
import { RULES } from "./shape.js";
import { NO_BASELINE, TABS, isGraph, overviews } from "./state.js";
import { clockTime, count, counted, duration, percent, period } from "./words.js";

/** @import { Kind } from "./data.js" */
/** @import { Scene } from "./scene.js" */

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

/**
 * @param {import("./data.js").Origin} origin
 * @param {number[]} range
 */
function rangeLabel(origin, range) {
    return origin?.step
        ? range.map((time) => clockTime(origin, time, origin.step)).join(" – ")
        : period(range);
}

/** @param {Scene} scene */
function drawRangeLabels({ data, state }) {
    const { range } = state;
    byId("hint").hidden = range.length > 0;
    byId("range").hidden = !range.length;
    if (range.length)
        fill(
            byId("range"),
            rangeLabel(data.origins[state.origins[0]], range),
            make("span.muted", duration(range[1] - range[0])),
        );
    const isZoomed = state.window.length > 0 && (!range.length || `${range}` === `${state.window}`);
    fill(byId("magnify"), isZoomed ? "Zoom out" : "Zoom in");
    byId("magnify").hidden = state.overview !== "timeline" || !(isZoomed || range.length);
    byId("spans").hidden = state.overview !== "timeline" || state.compare;
}

/** @param {Scene} scene */
function drawBaselineLabel({ data, state, base, baseTasks }) {
    const { baseOrigins, baseRange } = state;
    byId("baseline").hidden = !state.compare;
    if (!state.compare) return;
    const parts = [
        baseOrigins.length < data.origins.length &&
            (baseOrigins.length > 1
                ? counted(baseOrigins.length, "recording")
                : data.origins[baseOrigins[0]]?.name),
        baseTasks.label,
        baseRange.length > 0 && rangeLabel(data.origins[baseOrigins[0]], baseRange),
    ];
    const what = parts.filter(Boolean).join(", ") || "everything";
    fill(
        byId("baseline"),
        make("span", base ? `Baseline: ${what}` : `No samples in the baseline: ${what}`),
    );
}

/** @param {Scene} scene */
function drawShapeLabel(scene) {
    const { data, state } = scene;
    const label = byId("shape");
    label.hidden = !state.shape.length;
    if (label.hidden) return;
    const rules = state.shape.flatMap((rule, at) =>
        at % 2 ? [] : `${RULES[rule].name} ${data.routines[state.shape[at + 1]].name}`,
    );
    label.title = `${rules.join("\n")}\nUndo the last (u)`;
    fill(label, make("span", `${percent(scene.shareLeft)} left: ${rules.join(", ")}`));
}

/** @param {Scene} scene */
export function drawControls(scene) {
    const { state, search, weights, palette, base } = scene;
    const inputs = [scene.subject, state.inlinedSelf, `${state.baseOrigins}`];
    scene.keep("menus", inputs, () => drawMenus(scene));
    scene.keep("legend", [weights, base, palette], () => drawLegend(scene));
    drawRangeLabels(scene);
    drawBaselineLabel(scene);
    drawShapeLabel(scene);
    for (const tab of document.querySelectorAll("[role=tab]"))
        tab.ariaSelected = `${[state.tab, state.overview].includes(tab.getAttribute("value") ?? "")}`;
    byId("unzoom").hidden = !state.zoom.length || byId("graph").hidden;
    byId("nothing").hidden = weights.samples > 0;
    /** @type {HTMLInputElement} */ (byId("search")).value = state.search;
    scene.keep("matched", [search, weights], () => {
        const found = search?.routines.filter((matches, id) => matches && weights.total[id]).length;
        const share = search && percent(weights.share(search.matched(weights)));
        const how = search?.isPattern ? ", as a pattern" : "";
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
        shape: () => scene.go({ shape: scene.state.shape.slice(0, -2), zoom: [] }),
        unzoom: () => scene.go({ zoom: [], routine: -1 }),
        theme: () => scene.go({ theme: scene.palette.dark ? "light" : "dark" }),
        help: () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal(),
        magnify() {
            const { range, window } = scene.state;
            scene.go({ window: `${range}` === `${window}` ? [] : range });
        },
        pin() {
            const { origins, process, pid, thread, range } = scene.state;
            scene.go({
                compare: true,
                baseOrigins: origins,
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
    let typing = Symbol();
    search.onblur = () => (typing = Symbol());
    search.oninput = () => scene.go({ search: search.value }, typing);
    const focusView = () => byId(isGraph(scene.state.tab) ? "graph" : scene.state.tab).focus();

    /** @type {Record<string, () => void>} */
    const keys = {
        "/": () => search.select(),
        "?": actions.help,
        b: () => (scene.state.compare ? actions.baseline() : actions.pin()),
        d: actions.theme,
        h: () => show(overviews(scene.data).filter((name) => name !== scene.state.overview)[0]),
        i: () => scene.go({ inlinedSelf: !scene.state.inlinedSelf }),
        t: () => byId(scene.state.overview).focus(),
        u: actions.shape,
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
        document.body.classList.add("keyed");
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
    const [{ name, host, start, step, duration: length }] = data.origins;
    for (const tab of byId("time-bar").querySelectorAll("button"))
        if (tab.role === "tab") tab.hidden = !overviews(data).includes(tab.value);
    const date = step ? `from ${new Date(Number(start) / 1e6).toLocaleString("sv")}` : "";
    const several = data.origins.length > 1;
    const facts = several
        ? [`${count(data.origins.length)} recordings`]
        : [name, host, date, duration(length)];
    document.title = `${data.title} – stethos`;
    fill(byId("title"), data.title);
    fill(byId("about"), facts.filter(Boolean).join(" · "));
    const quality = fill(byId("quality"), data.quality);
    quality.classList.toggle("doubtful", data.doubtful);
    if (several)
        quality.title = data.origins.map((each) => `${each.name}: ${each.quality}`).join("\n");
}
