// The browser's history, with one entry for each thing that the reader did. A *gesture* is a run of
// small changes that make one such step: a drag, the letters of a search, presses of arrow keys.

// Browsers refuse an address that changes with every move of the pointer.
const AMEND_DELAY = 150;

export class Steps {
    /** @param {(fragment: string) => void} returned  called after Back or Forward */
    constructor(returned) {
        /** @type {unknown} that of the latest step, if it may go on */
        this.gesture = null;
        /** @type {string | null} */
        this.unwritten = null;
        this.timer = 0;
        addEventListener("popstate", () => {
            this.gesture = this.unwritten = null;
            returned(this.fragment);
        });
    }

    get fragment() {
        return this.unwritten ?? location.hash.slice(1);
    }

    /**
     * @param {string} fragment
     * @param {unknown} gesture  any value that stays the same for as long as it lasts, or null
     */
    take(fragment, gesture) {
        if (gesture && gesture === this.gesture) return this.amend(fragment);
        if (fragment === this.fragment) return;
        this.flush();
        history.pushState(null, "", `#${fragment}`);
        this.gesture = gesture;
    }

    /**
     * Changes the latest step.
     * @param {string} fragment
     */
    amend(fragment) {
        this.unwritten = fragment;
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.flush(), AMEND_DELAY);
    }

    /** @private */
    flush() {
        if (this.unwritten !== null) history.replaceState(null, "", `#${this.unwritten}`);
        this.unwritten = null;
    }
}
