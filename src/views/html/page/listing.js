// The hot source lines, function by function.
import { byId, fill, make, withBar } from "./dom.js";
import { changeLabel } from "./functions.js";
import { fitLabels, routineLabel } from "./labels.js";
import { baseName, percent } from "./words.js";

/** @import { Scene } from "./scene.js" */

const FUNCTIONS_MAX = 40;
const BARE_LINES_MAX = 10;
const CONTEXT = 2; // lines around a hot one
const HOT_SHARE = 0.01; // of its function

/**
 * The lines of a routine that have samples, now or in the baseline, hottest first.
 * @param {Scene} scene
 * @param {number} routine
 */
export function linesOf({ data, selves, weights, base }, routine) {
    return [...data.lines.keys()]
        .filter((id) => selves.routineOfLine[id] === routine && data.lines[id].file >= 0)
        .filter((id) => weights.lines[id] || base?.lines[id])
        .sort((a, b) => weights.lines[b] - weights.lines[a]);
}

/**
 * For a file whose text is not in the page.
 * @param {Scene} scene
 * @param {string} path
 * @param {number[]} ids  lines, hottest first
 */
function bareLines({ data, weights }, path, ids) {
    const hot = ids.filter((id) => weights.lines[id]).slice(0, BARE_LINES_MAX);
    const tags = hot.map((id) => {
        const share = percent(weights.share(weights.lines[id]));
        const tag = make(
            "span.line.bare",
            `${baseName(path)}:${data.lines[id].number}`,
            make("b", share),
        );
        tag.style.setProperty("--heat", `${weights.lines[id] / weights.lines[ids[0]]}`);
        return tag;
    });
    const list = make("div.tags", ...tags);
    list.title = `The page has no text of ${path}. If it has moved, point to it with --source-dir.`;
    return list;
}

/**
 * @param {Scene} scene
 * @param {number} file
 * @param {number[]} ids  lines of one routine in that file, hottest first
 */
function excerpt(scene, file, ids) {
    const { data, selves, weights, base } = scene;
    const { text, path, newer } = data.files[file];
    if (!Object.keys(text).length) return bareLines(scene, path, ids);
    const byNumber = new Map(ids.map((id) => [data.lines[id].number, id]));
    const shown = new Set();
    for (const [number, id] of byNumber) {
        const isHot = [weights, base].some(
            (side) => side && side.lines[id] > side.self[selves.routineOfLine[id]] * HOT_SHARE,
        );
        if (id !== ids[0] && !isHot) continue;
        for (let near = number - CONTEXT; near <= number + CONTEXT; near++)
            if (near === number || near in text) shown.add(near);
    }
    const rows = [...shown]
        .sort((a, b) => a - b)
        .map((number, at) => {
            const id = byNumber.get(number) ?? -1;
            const weight = weights.lines[id] ?? 0;
            const before = base?.lines[id] ?? 0;
            const row = make(
                at && !shown.has(number - 1) ? "div.line.after-gap" : "div.line",
                make("b", weight > 0 && percent(weights.share(weight))),
                base && make("b", weight + before > 0 && changeLabel(scene.change(weight, before))),
                make("span.muted", `${number || "?"}`),
                make("code", text[number]),
            );
            row.style.setProperty("--heat", `${weight && weight / weights.lines[ids[0]]}`);
            return row;
        });
    const caption = make("p.file.muted", baseName(path), newer && " (changed since it was built)");
    caption.title = path;
    return make("div", caption, ...rows);
}

/**
 * @param {Scene} scene
 * @param {number} routine
 */
function card(scene, routine) {
    const { data, weights, base } = scene;
    const ids = linesOf(scene, routine);
    const files = [...new Set(ids.map((id) => data.lines[id].file))];
    const share = weights.share(weights.self[routine]);
    const change = base && changeLabel(scene.change(weights.self[routine], base.self[routine]));
    const heading = make(
        "button.entry",
        routineLabel(scene, routine),
        change,
        make("b", percent(share)),
    );
    heading.onclick = () => scene.go({ routine });
    return make(
        "article",
        withBar(heading, share),
        ...files.map((file) =>
            excerpt(
                scene,
                file,
                ids.filter((id) => data.lines[id].file === file),
            ),
        ),
    );
}

export class Listing {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
    }

    draw() {
        const { scene } = this;
        const { data, selves, weights, base, search, palette, state } = scene;
        const known = new Set(
            selves.routineOfLine.filter((_, id) => data.lines[id].file >= 0 && weights.lines[id]),
        );
        const routines = [...known]
            .filter((id) => search?.routines[id] ?? true)
            .sort((a, b) => weights.self[b] - weights.self[a])
            .filter((id, rank) => rank < FUNCTIONS_MAX || id === state.routine);
        const cards = scene.keep("listing", [weights, base, palette, `${routines}`], () => {
            const made = routines.map((routine) => card(scene, routine));
            const advice = known.size
                ? "No function that has source lines matches."
                : "These samples have no source lines. Build with -g, or install the debug symbols.";
            fill(byId("source"), ...made, !made.length && make("p.empty", advice));
            fitLabels(byId("source"));
            return made;
        });
        cards.forEach((each, at) =>
            each.classList.toggle("chosen", routines[at] === state.routine),
        );
        const chosen = cards[routines.indexOf(state.routine)];
        scene.keep("listed", [state.routine], () => chosen?.scrollIntoView({ block: "nearest" }));
    }
}
