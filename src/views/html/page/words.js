// Numbers and names as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} value */
export function count(value) {
    return WHOLE.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
    return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} share  of 1 */
export function percent(share) {
    return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/** @param {number} change  between two shares of 1 */
export function points(change) {
    const size = Math.abs(change * 100).toFixed(1);
    return size === "0.0" ? size : (change < 0 ? "−" : "+") + size;
}

/**
 * @param {number} microseconds
 * @returns {[number, string]}
 */
function unitFor(microseconds) {
    return microseconds >= 999500 ? [1e6, "s"] : microseconds >= 999.5 ? [1e3, "ms"] : [1, "µs"];
}

/** @param {number} microseconds */
export function duration(microseconds) {
    const [size, unit] = unitFor(microseconds);
    const value = microseconds / size;
    return value ? `${value >= 100 ? count(value) : value.toPrecision(3)} ${unit}` : "0";
}

/**
 * In powers of 1,000.
 * @param {number} bytes
 */
export function inBytes(bytes) {
    const units = ["B", "kB", "MB", "GB", "TB", "PB"];
    let unit = 0;
    for (; Math.abs(bytes) >= 999.5 && unit < units.length - 1; unit++) bytes /= 1000;
    return `${unit ? bytes.toPrecision(3) : count(bytes)} ${units[unit]}`;
}

/**
 * A time on an axis, with digits enough to tell it from one that is `step` away.
 * @param {number} microseconds
 * @param {number} step
 * @param {number} end  of the axis, which chooses the unit
 */
export function moment(microseconds, step, end) {
    const [size, unit] = unitFor(end);
    const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9));
    return `${(microseconds / size).toFixed(digits)} ${unit}`;
}

/** @param {number[]} range */
export function period([start, end]) {
    const step = (end - start) / 30;
    return `${moment(start, step, end)} – ${moment(end, step, end)}`;
}

/**
 * A time in a store's sums by the local clock, with what it takes to tell it from its neighbours.
 * @param {{start: string, duration: number}} origin
 * @param {number} microseconds
 * @param {number} step
 */
export function clockTime({ start, duration: length }, microseconds, step) {
    const date = new Date(Math.round(Number(start) / 1e6 + microseconds / 1e3));
    const two = (/** @type {number} */ number) => `${number}`.padStart(2, "0");
    const day = length > 43200e6 ? `${two(date.getMonth() + 1)}-${two(date.getDate())} ` : "";
    const seconds = step % 60e6 ? `:${two(date.getSeconds())}` : "";
    return `${day}${two(date.getHours())}:${two(date.getMinutes())}${seconds}`;
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that reaches a value.
 * @param {number} value
 */
export function roundUp(value) {
    const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
    return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

/**
 * The value of --time for a range, to the nanosecond.
 * @param {string} start  of the recording, in nanoseconds
 * @param {number[]} range
 */
export function timeOption(start, [from, to]) {
    const seconds = (/** @type {number} */ microseconds, /** @type {bigint} */ less) => {
        const nanoseconds = BigInt(start) + BigInt(Math.round(microseconds)) * 1000n - less;
        return `${nanoseconds}`.padStart(10, "0").replace(/\d{9}$/, ".$&");
    };
    return `${seconds(from, 0n)},${seconds(to, 1n)}`;
}

/**
 * FNV-1a, of 32 bits.
 * @param {string} text
 */
export function hashOf(text) {
    let hash = 0x811c9dc5;
    for (let at = 0; at < text.length; at++)
        hash = Math.imul(hash ^ text.charCodeAt(at), 0x1000193);
    return hash >>> 0;
}

/** @param {string} path */
export function baseName(path) {
    return path.slice(path.lastIndexOf("/") + 1);
}
