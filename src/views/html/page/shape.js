// Reshapes stacks as --focus and its like do, for one routine at a time. The result is data of the
// same form, so no panel needs to know.
import { ROOT } from "./data.js";

/** @import { Data, Line, Nodes } from "./data.js" */

/**
 * What a rule makes of a stack of routines, which starts at the root. An empty one is left out.
 * @typedef {(stack: number[], id: number, data: Data) => number[]} Change
 */

const CYCLE_MAX = 32;
const NO_EVENT = 2 ** 32 - 1;

/** @type {Change} Keeps the innermost turn of each cycle. */
function foldRecursion(stack) {
    /** @type {number[]} */
    const kept = [];
    const repeats = (/** @type {number} */ length) => {
        for (let at = kept.length - length; at < kept.length; at++)
            if (kept[at] !== kept[at - length]) return false;
        return true;
    };
    for (const routine of [...stack].reverse()) {
        kept.push(routine);
        for (let length = 1; length <= Math.min(kept.length / 2, CYCLE_MAX); length++)
            if (repeats(length)) {
                kept.length -= length;
                break;
            }
    }
    return kept.reverse();
}

/** @type {{name: string, title: string, change: Change}[]} */
export const RULES = [
    {
        name: "Focus",
        title: "Keep only the stacks that have this function",
        change: (stack, id) => (stack.includes(id) ? stack : []),
    },
    {
        name: "Ignore",
        title: "Drop the stacks that have it",
        change: (stack, id) => (stack.includes(id) ? [] : stack),
    },
    {
        name: "Hide",
        title: "Take it out of all stacks",
        change: (stack, id) => stack.filter((routine) => routine !== id),
    },
    {
        name: "Show from",
        title: "Start stacks at it",
        change: (stack, id) => (stack.includes(id) ? stack.slice(stack.indexOf(id)) : []),
    },
    {
        name: "Prune from",
        title: "End stacks at it",
        change: (stack, id) => stack.slice(0, stack.lastIndexOf(id) + 1 || stack.length),
    },
    {
        name: "Collapse library",
        title: "Show only the function by which its binary is entered",
        change(stack, id, { routines }) {
            const isIn = (/** @type {number} */ at) =>
                routines[stack[at]].binary === routines[id].binary;
            return stack.filter((_, at) => !at || !isIn(at) || !isIn(at - 1));
        },
    },
    { name: "Fold recursion", title: "Show one turn of each recursion", change: foldRecursion },
];

/** A tree of stacks that is being built. */
class Trie {
    constructor() {
        /** @type {Map<number, number>[]} for each node, its callees by routine */
        this.callees = [new Map()];
    }

    /** @param {number[]} stack */
    add(stack) {
        let node = 0;
        for (const routine of stack) {
            const callees = this.callees[node];
            node = callees.get(routine) ?? this.callees.push(new Map()) - 1;
            callees.set(routine, node);
        }
        return node;
    }

    /**
     * @param {Data} data
     * @returns {{nodes: Nodes, places: Uint32Array}} and where each of its nodes is among them
     */
    layOut({ routines }) {
        const column = () => new Uint32Array(this.callees.length);
        const [routine, parent, end, places] = [column(), column(), column(), column()];
        const pending = [[ROOT, 0, 0]];
        for (let place = 0, next; (next = pending.pop()); place++) {
            places[next[1]] = place;
            routine[place] = next[0];
            parent[place] = next[2];
            const callees = [...this.callees[next[1]]];
            callees.sort(([a], [b]) => (routines[a].name < routines[b].name ? 1 : -1));
            for (const [id, node] of callees) pending.push([id, node, place]);
        }
        for (let place = end.length - 1; place >= 0; place--) {
            end[place] ||= place + 1;
            end[parent[place]] = Math.max(end[parent[place]], end[place]);
        }
        return { nodes: { routine, parent, end }, places };
    }
}

/**
 * @param {Data} data
 * @param {number[]} shape  pairs of an index in RULES and a routine, in the order they were chosen
 * @returns {Data}
 */
export function reshape(data, shape) {
    if (!shape.length) return data;
    const { nodes, leaves, samples, routines } = data;
    const isMark = (/** @type {number} */ id) =>
        routines[id].kind === "sleeping" || routines[id].kind === "runnable";
    const trie = new Trie();
    const lines = [...data.lines];
    /** @type {Map<string, number>} */
    const madeLines = new Map();
    const lineLike = (/** @type {Line} */ line) => {
        const key = Object.values(line).join();
        if (!madeLines.has(key)) madeLines.set(key, lines.push(line) - 1);
        return madeLines.get(key) ?? 0;
    };
    const line = leaves.line.slice();
    const tops = leaves.node.map((top, leaf) => {
        /** @type {number[]} */
        let stack = [];
        for (let node = top; node; node = nodes.parent[node]) stack.push(nodes.routine[node]);
        const mark = stack.length > 1 && isMark(stack[0]) ? stack.splice(0, 1) : [];
        const whole = (stack = stack.reverse());
        for (let at = 0; at < shape.length && stack.length; at += 2) {
            const isOfMark = shape[at] < 2 && mark[0] === shape[at + 1];
            const { change } = RULES[shape[at]];
            if (!isOfMark) stack = change(stack, shape[at + 1], data);
            else if (!change(mark, mark[0], data).length) stack = [];
        }
        if (!stack.length) return 0;

        // A sample whose function has gone is its nearest caller's, on no known line.
        const own = lines[line[leaf]];
        const wasTop = whole.at(-1) === own.innermost;
        const stays = wasTop ? stack.at(-1) === own.innermost : stack.includes(own.innermost);
        if (!stays) {
            const isOwn = (/** @type {number} */ id) => wasTop || routines[id].kind !== "kernel";
            const callers = stack.filter(isOwn).reverse();
            const innermost = callers[0] ?? stack[stack.length - 1];
            const real = callers.find((id) => !routines[id].inlined) ?? innermost;
            line[leaf] = lineLike({ innermost, real, file: -1, number: 0 });
        } else if (!stack.includes(own.real)) {
            line[leaf] = lineLike({ ...own, real: own.innermost });
        }
        return trie.add([...stack, ...mark]);
    });
    const laidOut = trie.layOut(data);
    const event = samples.event.map((id, row) => (tops[samples.leaf[row]] ? id : NO_EVENT));
    return {
        ...data,
        lines,
        nodes: laidOut.nodes,
        leaves: { node: tops.map((top) => laidOut.places[top]), line },
        samples: { ...samples, event },
    };
}
