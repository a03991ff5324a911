// What a search finds. names.js says how its text is understood.
/* global matcherOf */
import { ROOT } from "./data.js";

/** @import { Data } from "./data.js" */
/** @import { Weights } from "./weights.js" */

export class Search {
    /**
     * @param {Data} data
     * @param {string} text
     */
    constructor(data, text) {
        const names = data.routines.map(({ name }) => name);
        const { matches, isPattern } = matcherOf(text, names);
        this.isPattern = isPattern;
        this.routines = names.map((name, id) => id !== ROOT && matches(name));

        /** Whether each node has a match on its stack. */
        this.nodes = new Uint8Array(data.nodes.routine.length);
        for (let node = 1; node < this.nodes.length; node++)
            this.nodes[node] =
                this.nodes[data.nodes.parent[node]] | +this.routines[data.nodes.routine[node]];
    }

    /** @param {Weights} weights */
    matched({ data, nodes }) {
        let sum = 0;
        for (let node = 1; node < nodes.length; node++)
            if (this.nodes[node] && !this.nodes[data.nodes.parent[node]]) sum += nodes[node];
        return sum;
    }
}
