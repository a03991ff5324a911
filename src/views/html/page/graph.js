// The flame graph, with its root on top.
/* global shortenName */
import { Tree } from "./boxes.js";
import { ROOT } from "./data.js";
import { Pane, byId, figureTable, make, showTip } from "./dom.js";
import { percent } from "./words.js";

/** @import { Box } from "./boxes.js" */
/** @import { Scene } from "./scene.js" */
/** @typedef {{box: Box, x: number, width: number}} Placed */

const ROW = 19;
const MARGIN = 8;
const NARROWEST = 1; // boxes below this many pixels are drawn as one, without what they hold
const NAME_LETTERS_MIN = 24; // a name is cut to no fewer to make room for its share
const TIP_LETTERS = 210;

export class Graph {
    /** @param {Scene} scene */
    constructor(scene) {
        this.scene = scene;
        this.pane = new Pane("graph", () => this.draw());
        /** @type {Placed[][]} the boxes in view, by depth */
        this.rows = [];
        /** @type {number[]} the path of the box that the keys move */
        this.cursor = scene.state.zoom;

        const { canvas, element } = this.pane;
        canvas.addEventListener("pointermove", (event) => this.hover(event));
        canvas.addEventListener("click", (event) => this.zoom(this.boxAt(event)));
        element.addEventListener("keydown", (event) => this.press(event));
    }

    get tree() {
        const { weights, base, state } = this.scene;
        const bottomUp = state.tab === "bottom-up";
        const name = bottomUp ? "callers" : "callees";
        return this.scene.keep(name, [weights, base], () => new Tree(weights, base, bottomUp));
    }

    draw() {
        const { pane, scene, tree } = this;
        const zoomed = tree.find(scene.state.zoom);
        scene.keep("revealed", [`${zoomed.path()}`], () => {
            this.cursor = zoomed.path();
            this.reveal(zoomed);
        });
        const pen = pane.begin();
        const top = pane.element.scrollTop;
        const first = Math.max(Math.floor((top - MARGIN) / ROW), 0);
        const last = Math.ceil((top + pane.height) / ROW);
        pen.translate(0, MARGIN - top);
        pen.font = `11px ${scene.palette.mono}`;
        const letter = pen.measureText("m").width;
        const cursor = scene.state.routine > ROOT ? tree.find(this.cursor) : null;

        // Rows beyond the view are laid out only so far as to leave some to scroll to.
        this.rows = [];
        let row = [{ box: zoomed, x: MARGIN, width: pane.width - 2 * MARGIN }];
        for (let box = zoomed.parent; box; box = box.parent)
            this.rows[box.depth] = [{ ...row[0], box }];
        for (
            let depth = zoomed.depth;
            row.length && depth < 2 * Math.max(last, zoomed.depth);
            depth++
        ) {
            this.rows[depth] = row;
            row = row.flatMap((placed) =>
                this.placeChildren(placed, depth + 1 >= first && depth < last),
            );
        }
        pane.extend(this.rows.length * ROW + 2 * MARGIN);
        for (const placed of this.rows.slice(first, last).flat())
            this.paint(placed, letter, placed.box.depth < zoomed.depth, placed.box === cursor);
    }

    /**
     * @param {Placed} placed
     * @param {boolean} inView
     */
    placeChildren({ box, x, width }, inView) {
        const scale = width / box.weight;
        const placed = [];
        let rest = 0;
        for (const child of this.tree.children(box)) {
            if (child.weight * scale < NARROWEST) {
                rest += child.weight * scale;
                continue;
            }
            placed.push({ box: child, x, width: child.weight * scale });
            x += child.weight * scale;
        }
        if (rest && inView) {
            this.pane.pen.fillStyle = this.scene.palette.plain;
            this.pane.pen.fillRect(x, (box.depth + 1) * ROW, rest, ROW - 1);
        }
        return placed;
    }

    /** @param {Box} box */
    colour(box) {
        const { palette, search, base, weights } = this.scene;
        if (box.routine === ROOT) return palette.plain;
        if (search?.routines[box.routine]) return palette.match;
        if (!base) return palette.routine(box.routine);
        const larger = Math.max(weights.share(box.weight), base.share(box.before));
        return palette.change(this.scene.change(box.weight, box.before) / larger);
    }

    /**
     * @param {Placed} placed
     * @param {number} letter  the width of one
     * @param {boolean} isOutside  of the zoom
     * @param {boolean} isCursor
     */
    paint({ box, x, width }, letter, isOutside, isCursor) {
        const { pane, scene } = this;
        const { pen } = pane;
        const y = box.depth * ROW;
        const left = Math.round(x);
        const size = Math.round(x + width) - left - (width > 2.5 ? 1 : 0);
        const isFaint = isOutside || (scene.search && !scene.search.routines[box.routine]);
        pen.globalAlpha = isFaint ? 0.4 : 1;
        pen.fillStyle = this.colour(box);
        pen.beginPath();
        pen.roundRect(left, y, size, ROW - 1, size > 6 ? 2.5 : 0);
        pen.fill();

        pen.globalAlpha = isFaint ? 0.65 : 1;
        pen.fillStyle = pen.strokeStyle = scene.palette.text;
        if (box.routine === scene.state.routine && box.routine !== ROOT && !isOutside) {
            pen.lineWidth = isCursor ? 2 : 0.75;
            pen.stroke();
        }
        const { name } = scene.data.routines[box.routine];
        const share = percent(scene.weights.share(box.weight));
        const besideShare = size - 8 - (share.length + 3) * letter;
        const hasShare = besideShare >= Math.min(name.length, NAME_LETTERS_MIN) * letter;
        pane.write(name, left + 5, y + ROW / 2, hasShare ? besideShare : size - 8, letter);
        if (hasShare) {
            pen.globalAlpha *= 0.55;
            pen.fillText(share, left + size - 5 - share.length * letter, y + ROW / 2);
        }
        pen.globalAlpha = 1;
    }

    /** @param {MouseEvent} event */
    boxAt({ offsetX, offsetY }) {
        const row = this.rows[Math.floor((offsetY + this.pane.element.scrollTop - MARGIN) / ROW)];
        return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const { scene, tree } = this;
        const box = this.boxAt(event);
        this.pane.canvas.style.cursor = box ? "pointer" : "";
        if (!box) return showTip(event);
        const { name, binary, inlined } = scene.data.routines[box.routine];
        const isSelf = tree.bottomUp && box.depth === 1;
        const label = isSelf ? "self" : tree.bottomUp && box.depth ? "by this way" : "total";
        const figures = scene.figures(label, box.weight, box.before);
        if (!tree.bottomUp && !scene.base)
            figures.push(...scene.figures("self", scene.weights.own[box.nodes[0]], 0));
        const everywhere = scene.weights.total[box.routine];
        if (!tree.bottomUp && !scene.base && everywhere > box.weight)
            figures.push(...scene.figures("total of all its calls", everywhere, 0));
        const place = make("p.muted", binary, inlined && " · inlined");
        showTip(event, make("h3", shortenName(name, TIP_LETTERS)), place, figureTable(figures));
    }

    /** @param {Box | null | undefined} box */
    zoom(box) {
        if (!box) return;
        this.cursor = box.path();
        this.scene.go({ zoom: this.cursor, routine: box.routine === ROOT ? -1 : box.routine });
    }

    /**
     * Scrolls to a box, if it is out of view.
     * @param {Box} box
     */
    reveal(box) {
        const { element } = this.pane;
        const y = box.depth * ROW;
        if (y >= element.scrollTop && y + 2 * ROW <= element.scrollTop + element.clientHeight)
            return;
        this.pane.extend(y + element.clientHeight);
        element.scrollTop = y - element.clientHeight / 3;
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const { tree, scene } = this;
        const box = tree.find(this.cursor);
        const row = this.rows[box.depth]?.map((placed) => placed.box) ?? [];
        /** @type {Record<string, Box | null | undefined>} */
        const moves = {
            ArrowUp: box.parent,
            ArrowDown: this.rows[box.depth + 1]?.find((placed) => placed.box.parent === box)?.box,
            ArrowLeft: row[row.indexOf(box) - 1],
            ArrowRight: row[row.indexOf(box) + 1],
        };
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (event.key === "Enter") this.zoom(box);
        else if (event.key === "Backspace") this.zoom(tree.find(scene.state.zoom).parent);
        else if (!(event.key in moves)) return;
        event.preventDefault();
        const next = moves[event.key];
        if (!next) return;
        this.cursor = next.path();
        this.reveal(next);
        scene.go({ routine: next.routine === ROOT ? -1 : next.routine }, "keys in code");
        const share = percent(scene.weights.share(next.weight));
        byId("spoken").textContent = `${scene.data.routines[next.routine].name}, ${share}`;
    }
}
