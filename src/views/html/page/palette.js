// The colours of the canvases. A hue says what kind of code it is; a name varies it a little.
import { hashOf } from "./words.js";

/** @import { Data, Kind } from "./data.js" */

/** @type {Record<Kind, {label: string, hue: number, chroma: number}>} */
export const KINDS = {
    program: { label: "program", hue: 60, chroma: 1.2 },
    library: { label: "library", hue: 185, chroma: 0.72 },
    jit: { label: "JIT", hue: 132, chroma: 1.1 },
    python: { label: "Python", hue: 230, chroma: 1.15 },
    java: { label: "Java", hue: 140, chroma: 1.3 },
    javascript: { label: "JavaScript", hue: 108, chroma: 1.3 },
    kernel: { label: "kernel", hue: 278, chroma: 0.8 },
    unknown: { label: "unknown", hue: 260, chroma: 0.1 },
    runnable: { label: "waiting for CPU", hue: 15, chroma: 1 },
    sleeping: { label: "sleeping", hue: 240, chroma: 0.4 },
};

const SERIES_HUES = [250, 60, 160, 330, 105, 205, 20, 290, 135];
const HUE_MORE = 25;
const HUE_LESS = 250;

/**
 * @param {number} lightness
 * @param {number} chroma
 * @param {number} hue
 */
function oklch(lightness, chroma, hue) {
    return `oklch(${lightness.toFixed(3)} ${chroma.toFixed(3)} ${hue.toFixed(0)})`;
}

/**
 * Two numbers from -1 to 1 that depend on the name alone.
 * @param {string} name
 */
function scatter(name) {
    const hash = hashOf(name);
    return [((hash >>> 8) & 255) / 127.5 - 1, ((hash >>> 20) & 255) / 127.5 - 1];
}

export class Palette {
    /**
     * @param {Data} data
     * @param {boolean} dark
     */
    constructor(data, dark) {
        this.data = data;
        this.dark = dark;
        /** @type {string[]} */
        this.byRoutine = [];

        document.documentElement.dataset.theme = dark ? "dark" : "light";
        const style = getComputedStyle(document.documentElement);
        const named = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
        this.surface = named("surface");
        this.raised = named("raised");
        this.rule = named("rule");
        this.text = named("text");
        this.muted = named("muted");
        this.accent = named("accent");
        this.baseline = named("baseline");
        this.sans = named("sans");
        this.mono = named("mono");

        this.plain = oklch(dark ? 0.34 : 0.925, 0.008, 260);
        this.match = oklch(dark ? 0.56 : 0.79, 0.17, 335);
        /** For a span's state: running, waiting for a CPU, sleeping, blocked. */
        this.states = [
            oklch(0.7, 0.15, 150),
            this.solid("runnable"),
            this.solid("sleeping"),
            oklch(0.6, 0.16, 300),
        ];
    }

    /** @param {number} id */
    routine(id) {
        if (!this.byRoutine[id]) {
            const { name, kind, inlined } = this.data.routines[id];
            const { hue, chroma } = KINDS[kind];
            const [turn, lift] = scatter(name);
            const lightness = (this.dark ? 0.515 : 0.855) + lift * 0.025;
            const fade = inlined ? (this.dark ? -0.06 : 0.05) : 0;
            const strength = chroma * 0.095 * (inlined ? 0.7 : 1);
            this.byRoutine[id] = oklch(
                lightness + fade,
                strength,
                hue + turn * 17 - (this.dark ? 10 : 0),
            );
        }
        return this.byRoutine[id];
    }

    /**
     * For graphs and legends, where no text lies on top. Sleep recedes.
     * @param {Kind} kind
     */
    solid(kind) {
        const { hue, chroma } = KINDS[kind];
        return kind === "sleeping"
            ? oklch(this.dark ? 0.39 : 0.9, 0.03, hue)
            : oklch(this.dark ? 0.72 : 0.75, chroma * 0.125, hue);
    }

    /** @param {number} rank  of a service, the busiest being 0 */
    series(rank) {
        return oklch(rank % 2 ? 0.78 : 0.68, 0.12, SERIES_HUES[rank]);
    }

    /** @param {number} change  from -1, for gone, to 1, for new */
    change(change) {
        const size = Math.abs(change) ** 0.75;
        const lightness = this.dark ? 0.34 + size * 0.16 : 0.925 - size * 0.19;
        return oklch(lightness, size * (this.dark ? 0.12 : 0.15), change > 0 ? HUE_MORE : HUE_LESS);
    }

    /** @param {number} heat  from 0 to 1 */
    heat(heat) {
        return this.dark
            ? oklch(0.27 + heat * 0.52, 0.03 + heat * 0.13, 10 + heat * 65)
            : oklch(0.97 - heat * 0.34, 0.025 + heat * 0.165, 90 - heat * 58);
    }
}
