// The table of functions.
import { ROOT } from "./data.js";
import { byId, fill, make, withBar } from "./dom.js";
import { fitLabels, routineLabel } from "./labels.js";
import { count, percent, points } from "./words.js";

/** @import { Scene } from "./scene.js" */
/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {(routine: number) => number | string} value
 * @property {(routine: number) => HTMLElement} cell
 */

const ROWS_AT_ONCE = 200;

/** @param {number} change */
export function changeLabel(change) {
    const text = points(change);
    return make(text === "0.0" ? "span.muted" : change > 0 ? "span.more" : "span.less", text);
}

/**
 * @param {Scene} scene
 * @param {"self" | "total"} key
 * @param {string} heading
 * @returns {Column[]}
 */
function weightColumns(scene, key, heading) {
    const { weights, base } = scene;
    const value = (/** @type {number} */ id) => weights[key][id];
    const cell = (/** @type {number} */ id) => {
        const share = weights.share(value(id));
        const figures = make(
            "div.pair",
            make("span.muted", scene.amount(value(id))),
            make("span", percent(share)),
        );
        return make("td", withBar(figures, share));
    };
    if (!base) return [{ key, heading, value, cell }];
    const change = (/** @type {number} */ id) => scene.change(value(id), base[key][id]);
    return [
        { key, heading, value, cell },
        {
            key: `${key}-change`,
            heading: "Change",
            value: change,
            cell: (id) => make("td.change", changeLabel(change(id))),
        },
    ];
}

/**
 * @param {Scene} scene
 * @returns {Column[]}
 */
function columnsOf(scene) {
    const { routines } = scene.data;
    return [
        ...weightColumns(scene, "self", "Self"),
        ...weightColumns(scene, "total", "Total"),
        {
            key: "name",
            heading: "Function",
            value: (id) => routines[id].name,
            cell: (id) => make("td", routineLabel(scene, id)),
        },
        {
            key: "binary",
            heading: "Binary",
            value: (id) => routines[id].binary,
            cell: (id) =>
                make("td.muted", routines[id].binary, routines[id].inlined && " · inlined"),
        },
    ];
}

export class FunctionTable {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
        this.element = byId("functions");
        this.most = ROWS_AT_ONCE;
        /** @type {Map<number, HTMLElement>} by routine */
        this.rows = new Map();
        this.element.addEventListener("keydown", (event) => this.press(event));
    }

    draw() {
        const { weights, base, search, palette, state } = this.scene;
        const inputs = [weights, base, search, palette, state.sort, state.ascending, this.most];
        this.rows = this.scene.keep("table", inputs, () => this.build());
        for (const [id, row] of this.rows)
            row.setAttribute("aria-selected", `${id === state.routine}`);
    }

    /** @returns {Map<number, HTMLElement>} the rows, by routine */
    build() {
        const { scene } = this;
        const { weights, base, search, state } = scene;
        const columns = columnsOf(scene);
        const sorted = columns.find(({ key }) => key === state.sort) ?? columns[0];
        const values = scene.data.routines.map((_, id) => sorted.value(id));
        const ids = [...values.keys()].filter(
            (id) =>
                id !== ROOT &&
                (weights.total[id] || weights.self[id] || base?.total[id]) &&
                (search?.routines[id] ?? true),
        );
        const up = state.ascending ? 1 : -1;
        ids.sort((a, b) =>
            values[a] === values[b]
                ? weights.total[b] - weights.total[a]
                : values[a] > values[b]
                  ? up
                  : -up,
        );

        const rows = new Map();
        for (const id of ids.slice(0, this.most)) {
            const row = make("tr", ...columns.map(({ cell }) => cell(id)));
            columns.forEach(({ key }, at) => row.children[at].classList.add(`by-${key}`));
            row.tabIndex = -1;
            row.onclick = () => scene.go({ routine: id });
            rows.set(id, row);
        }
        const more = make("button.wide", `Show more of the other ${count(ids.length - this.most)}`);
        more.onclick = () => {
            this.most += 5 * ROWS_AT_ONCE;
            this.draw();
            this.rows.get(ids[rows.size])?.focus();
        };
        const hadFocus = this.element.querySelector("th :focus");
        const headings = make(
            "tr",
            ...columns.map((column) => this.heading(column, column === sorted)),
        );
        fill(
            this.element,
            make(
                base ? "table.compares" : "table",
                make("thead", headings),
                make("tbody", ...rows.values()),
            ),
            ids.length > this.most && more,
            !ids.length && make("p.empty", "No function matches."),
        );
        fitLabels(this.element);
        if (hadFocus) headings.querySelectorAll("button")[columns.indexOf(sorted)].focus();
        return rows;
    }

    /**
     * @param {Column} column
     * @param {boolean} isSorted
     */
    heading({ key, heading, value }, isSorted) {
        const { ascending } = this.scene.state;
        const button = make("button", heading);
        const isText = typeof value(ROOT) === "string";
        button.onclick = () =>
            this.scene.go({ sort: key, ascending: isSorted ? !ascending : isText });
        const cell = make(`th.by-${key}`, button);
        if (isSorted) cell.setAttribute("aria-sort", ascending ? "ascending" : "descending");
        return cell;
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
        if (!step) return;
        event.preventDefault();
        const ids = [...this.rows.keys()];
        const focused = ids.findIndex((id) => this.rows.get(id) === document.activeElement);
        const next = ids[(focused < 0 ? ids.indexOf(this.scene.state.routine) : focused) + step];
        if (next === undefined) return;
        this.scene.go({ routine: next }, "keys in code");
        this.rows.get(next)?.focus({ preventScroll: true });
        this.rows.get(next)?.scrollIntoView({ block: "nearest" });
    }
}
