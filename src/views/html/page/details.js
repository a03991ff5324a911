// The side panel: the chosen function with its callers and callees, or else the hottest.
/* global shortenName */
import { ROOT } from "./data.js";
import { byId, figureTable, fill, make, withBar } from "./dom.js";
import { changeLabel } from "./functions.js";
import { fitLabels, routineLabel } from "./labels.js";
import { linesOf } from "./listing.js";
import { RULES } from "./shape.js";
import { followWaker, wakerName, weighWakers } from "./wakers.js";
import { baseName, count, counted, percent, timeOption } from "./words.js";

/** @import { Scene } from "./scene.js" */

const ENTRIES_AT_FIRST = 12;
const ENTRIES_AT_ONCE = 200;
const LINES_MAX = 5;
const WAKERS_MAX = 8;
const HEADING_LETTERS = 100;

/**
 * Its bars are shares of the chosen routine, or else of the first entry.
 * @param {Scene} scene
 * @param {string} heading
 * @param {Float64Array} sums  by routine
 * @param {Float64Array | undefined} before  the same in the baseline
 * @param {(routine: number) => number} rank  0 leaves it out
 */
function routineList(scene, heading, sums, before, rank = (id) => sums[id]) {
    const ranks = sums.map((_, id) => rank(id));
    const ids = [...ranks.keys()].filter((id) => ranks[id]).sort((a, b) => ranks[b] - ranks[a]);
    const full = scene.weights.total[scene.state.routine] ?? rank(ids[0]);
    const entryOf = (/** @type {number} */ id) => {
        const share = scene.weights.share(sums[id]);
        const change = before ? changeLabel(scene.change(sums[id], before[id])) : null;
        const entry = make(
            "button.entry",
            routineLabel(scene, id),
            change,
            make("b", percent(share)),
        );
        entry.onclick = () => scene.go({ routine: id });
        return withBar(entry, rank(id) / full);
    };
    const section = make("section", make("h2", heading));
    let shown = 0;
    const extend = (/** @type {number} */ by) => {
        const entries = ids.slice(shown, (shown += by)).map(entryOf);
        section.append(...entries);
        if (shown < ids.length) {
            const more = make(
                "button.further",
                `Show more of the other ${count(ids.length - shown)}`,
            );
            more.onclick = () => {
                more.remove();
                extend(ENTRIES_AT_ONCE)[0].focus();
                fitLabels(section);
            };
            section.append(more);
        }
        return entries;
    };
    return extend(ENTRIES_AT_FIRST).length > 0 && section;
}

/**
 * @param {Scene} scene
 * @param {number} routine
 */
function lineList(scene, routine) {
    const { data, weights } = scene;
    const entries = linesOf(scene, routine)
        .filter((id) => weights.lines[id])
        .slice(0, LINES_MAX)
        .map((id) => {
            const { file, number } = data.lines[id];
            const { path, text } = data.files[file];
            const share = weights.share(weights.lines[id]);
            const place = `${baseName(path)}:${number || "?"}`;
            const label = text[number]
                ? make("span.name", make("span.muted", `${number} `), text[number].trim())
                : make("span.name", place);
            const entry = make("button.entry", label, make("b", percent(share)));
            entry.title = place;
            entry.onclick = () => scene.go({ tab: "source" });
            return withBar(entry, weights.lines[id] / weights.self[routine]);
        });
    return entries.length > 0 && make("section", make("h2", "Hot lines"), ...entries);
}

/**
 * Who ended the sleeps in a routine. A thread leads to what it did in the chosen time.
 * @param {Scene} scene
 * @param {number} routine
 */
function wakerList(scene, routine) {
    const { data, weights, state } = scene;
    const sums = weighWakers(scene, routine);
    const ids = [...sums.keys()].filter((id) => sums[id]).sort((a, b) => sums[b] - sums[a]);
    const entries = ids.slice(0, WAKERS_MAX).map((id) => {
        const waker = data.wakers[id];
        const entry = make(
            waker.track < 0 ? "div.entry" : "button.entry",
            make("span.name", wakerName(data, waker)),
            make("b", percent(weights.share(sums[id]))),
        );
        if (waker.track >= 0) entry.onclick = () => followWaker(scene, waker, state.range);
        return withBar(entry, sums[id] / (weights.total[routine] || weights.whole));
    });
    const rest = ids.length - entries.length;
    return (
        entries.length > 0 &&
        make(
            "section.wakers",
            make("h2", "Woken by"),
            ...entries,
            rest > 0 && make("p.muted", `and ${count(rest)} more`),
        )
    );
}

/**
 * @param {Scene} scene
 * @param {number} id
 */
function ruleButtons(scene, id) {
    const buttons = RULES.map(({ name, title }, rule) => {
        const button = make("button.plain", name);
        button.title = title;
        button.onclick = () => scene.go({ shape: [...scene.state.shape, rule, id], zoom: [] });
        return button;
    });
    return make("div.rules", ...buttons);
}

/**
 * @param {Scene} scene
 * @param {number} id
 */
function describeRoutine(scene, id) {
    const { data, weights, base } = scene;
    const { name, binary, file, inlined } = data.routines[id];
    const close = make("button.icon", "×");
    close.ariaLabel = "Close";
    close.onclick = () => scene.go({ routine: -1 });
    const place = [binary, file >= 0 && baseName(data.files[file].path), inlined && "inlined"];
    const [near, nearBefore] = [weights.neighbours(id), base?.neighbours(id)];
    const figures = [
        ...scene.figures("total", weights.total[id], base?.total[id] ?? 0),
        ...scene.figures("self", weights.self[id], base?.self[id] ?? 0),
    ];
    const heading = shortenName(name, HEADING_LETTERS);
    const selfIsElsewhere = inlined && !scene.state.inlinedSelf;
    return [
        make(
            "section",
            make("div.titled", make("h3", heading), close),
            heading !== name && make("details", make("summary", "Whole name"), make("code", name)),
            make("p.muted", place.filter(Boolean).join(" · ")),
            figureTable(figures),
            selfIsElsewhere &&
                make("p.muted", "Its self counts in its callers: press i to see it."),
            ruleButtons(scene, id),
        ),
        wakerList(scene, id),
        routineList(scene, "Callers", near.callers, nearBefore?.callers),
        routineList(scene, "Callees", near.callees, nearBefore?.callees),
        lineList(scene, id),
    ];
}

/** @param {Scene} scene */
function summarise(scene) {
    const { data, weights, base, state } = scene;
    const size = (/** @type {import("./weights.js").Weights} */ each) =>
        `${counted(each.samples, "sample")} of ${data.measures[state.measure].name}`;
    const moved = (/** @type {number} */ id) =>
        Math.abs(scene.change(weights.self[id], base?.self[id] ?? 0));
    return [
        make(
            "section",
            make("p.whole", scene.amount(weights.whole)),
            make("p.muted", size(weights)),
            base &&
                make(
                    "p.muted",
                    `baseline: ${scene.amount(base.whole)}, ${counted(base.samples, "sample")}`,
                ),
        ),
        base
            ? routineList(scene, "Largest changes in self", weights.self, base.self, moved)
            : routineList(scene, "Hottest by self", weights.self, undefined),
        wakerList(scene, ROOT),
    ];
}

/**
 * The chosen range for other commands. Each recording has its own clock.
 * @param {Scene} scene
 */
function timeOptions({ data, state }) {
    if (!state.range.length) return null;
    const lines = state.origins.map((id) => {
        const { name, start } = data.origins[id];
        const option = make("code.option", `--time ${timeOption(start, state.range)}`);
        const note = name ? data.origins.length > 1 && name : "Add --keep to keep the recording.";
        return make("p", option, note && make("span.muted", note));
    });
    return make("section", make("h2", "This range in other commands"), ...lines);
}

/** @param {Scene} scene */
export function drawDetails(scene) {
    const { weights, base, palette, state } = scene;
    scene.keep("details", [weights, base, palette, state.routine], () => {
        const [first, ...rest] =
            state.routine > ROOT ? describeRoutine(scene, state.routine) : summarise(scene);
        fitLabels(fill(byId("details"), first, timeOptions(scene), ...rest));
    });
}
