// Whose self weight a sample is. As in a report, it is that of the real function in which the
// sample was taken; for a wait, that is the innermost one outside the kernel. The reader may give
// it to the innermost inlined call instead.

/** @import { Data } from "./data.js" */

export class Selves {
    /**
     * @param {Data} data
     * @param {boolean} inlinedSelf
     */
    constructor({ lines, leaves, nodes }, inlinedSelf) {
        /** For each line, its routine. */
        this.routineOfLine = Uint32Array.from(lines, (line) =>
            inlinedSelf ? line.innermost : line.real,
        );

        /** @type {Map<string, number>} */
        const firsts = new Map();
        const firstOfLine = lines.map(({ file, number }, id) => {
            const key = `${this.routineOfLine[id]} ${file} ${number}`;
            if (!firsts.has(key)) firsts.set(key, id);
            return firsts.get(key) ?? id;
        });
        /** For each leaf, its line. One stands for all that have the same routine and place. */
        this.lineOfLeaf = leaves.line.map((line) => firstOfLine[line]);

        /** For each leaf, the node of that routine on its stack; or failing that, the top. */
        this.nodeOfLeaf = leaves.node.map((top, leaf) => {
            const routine = this.routineOfLine[leaves.line[leaf]];
            let node = top;
            while (node && nodes.routine[node] !== routine) node = nodes.parent[node];
            return node || top;
        });
    }
}
