// The tree of a flame graph. A box finds its children when they are first asked for, so the cost
// of a graph follows what can be seen of it.
import { ROOT } from "./data.js";

/** @import { Weights } from "./weights.js" */

export class Box {
    /**
     * @param {Box | null} parent
     * @param {number} routine
     */
    constructor(parent, routine) {
        this.parent = parent;
        this.routine = routine;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
        this.weight = 0;
        this.before = 0; // in the baseline
        /**
         * From the top down, its node. From the bottom up, pairs: a node with self weight, and the
         * caller of it that comes next.
         * @type {number[]}
         */
        this.nodes = [];
        /** @type {Box[] | null} */
        this.children = null;
    }

    /** The routines from the root to here, without the root. */
    path() {
        const path = [];
        for (let box = /** @type {Box} */ (this); box.parent; box = box.parent)
            path.push(box.routine);
        return path.reverse();
    }
}

export class Tree {
    /**
     * @param {Weights} weights
     * @param {Weights | null} base
     * @param {boolean} bottomUp
     */
    constructor(weights, base, bottomUp) {
        this.weights = weights;
        this.base = base;
        this.bottomUp = bottomUp;
        this.root = new Box(null, ROOT);
        this.root.weight = weights.whole;
        this.root.before = base?.whole ?? 0;
        if (!bottomUp) this.root.nodes.push(0);
        for (let node = 1; bottomUp && node < weights.own.length; node++)
            if (weights.own[node] || base?.own[node]) this.root.nodes.push(node, node);
    }

    /**
     * Heaviest first.
     * @param {Box} box
     */
    children(box) {
        box.children ??= (this.bottomUp ? this.callers(box) : this.callees(box))
            .filter((child) => child.weight)
            .sort((a, b) => b.weight - a.weight || a.routine - b.routine);
        return box.children;
    }

    /**
     * @private
     * @param {Box} box
     */
    callees(box) {
        const { routine, end } = this.weights.data.nodes;
        const found = [];
        for (let node = box.nodes[0] + 1; node < end[box.nodes[0]]; node = end[node]) {
            const child = new Box(box, routine[node]);
            child.nodes = [node];
            child.weight = this.weights.nodes[node];
            child.before = this.base?.nodes[node] ?? 0;
            found.push(child);
        }
        return found;
    }

    /**
     * @private
     * @param {Box} box
     */
    callers(box) {
        const { routine, parent } = this.weights.data.nodes;
        /** @type {Map<number, Box>} */
        const found = new Map();
        for (let at = 0; at < box.nodes.length; at += 2) {
            const sampled = box.nodes[at];
            const next = box.nodes[at + 1];
            let child = found.get(routine[next]);
            if (!child) found.set(routine[next], (child = new Box(box, routine[next])));
            child.weight += this.weights.own[sampled];
            child.before += this.base?.own[sampled] ?? 0;
            if (parent[next]) child.nodes.push(sampled, parent[next]);
        }
        box.nodes = [];
        return [...found.values()];
    }

    /**
     * The box at the end of a path, or of as much of it as has samples.
     * @param {number[]} path
     */
    find(path) {
        let box = this.root;
        for (const routine of path) {
            const child = this.children(box).find((each) => each.routine === routine);
            if (!child) break;
            box = child;
        }
        return box;
    }
}
