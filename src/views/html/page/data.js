// Unpacks what payload.c wrote. Times are microseconds from the start of their recording.

/** @typedef {"python" | "java" | "javascript"} Language */
/** @typedef {"program" | "library" | "kernel" | "jit" | Language} Code */
/** @typedef {Code | "unknown" | "sleeping" | "runnable"} Kind */
/** @typedef {{name: string, binary: string, file: number, kind: Kind, inlined: boolean}} Routine */
/**
 * @typedef {object} Line  where samples were taken, by the newest build's sources
 * @property {number} innermost  the routine, inlined or not, that the line is part of
 * @property {number} real  the one that it was compiled into
 * @property {number} file  -1 if unknown
 * @property {number} number
 */
/** @typedef {{path: string, newer: boolean, text: Record<number, string>}} SourceFile */
/** @typedef {{times: number[], bytes: number[]}} Levels  of memory */
/**
 * @typedef {object} Origin  one recording
 * @property {string} name  empty if it was not kept
 * @property {string} host
 * @property {string} start  in nanoseconds, by its own clock
 * @property {number} duration
 * @property {number} step  if its samples are sums, the time around each that it covers; or else 0
 * @property {{live: Levels, resident: Levels}} [memory]  if it is of heaps
 * @property {string} quality
 */
/** @typedef {{first: number, end: number}} Rows  some rows of a table */
/**
 * @typedef {object} Track  one thread
 * @property {number} origin
 * @property {number} pid
 * @property {number} tid
 * @property {string} name
 * @property {string} commonName  the same in every build of its program
 * @property {string} process  likewise
 * @property {Rows} samples
 * @property {Rows} spans
 * @property {Rows} wakeups
 * @property {Rows} sleeps
 */
/** @typedef {{label: string, track: number}} Waker  its track is -1 unless it is a thread here */
/**
 * @typedef {object} Description
 * @property {string} title
 * @property {string} quality
 * @property {boolean} doubtful
 * @property {boolean} compares  the first recording is a baseline
 * @property {Origin[]} origins
 * @property {{name: string, isTime: boolean, isBytes: boolean}[]} measures  what may be added up
 * @property {number} measure  the one to show first
 * @property {{measure: number, state: string, waits: boolean}[]} events
 * @property {string[]} spanStates
 * @property {Routine[]} routines
 * @property {Line[]} lines
 * @property {SourceFile[]} files
 * @property {Track[]} tracks
 * @property {Waker[]} wakers
 */
/**
 * The call tree in depth-first order: a node's callees, and theirs, follow it until its `end`.
 * Node 0 is the root, whose routine is ROOT.
 * @typedef {{routine: Uint32Array, parent: Uint32Array, end: Uint32Array}} Nodes
 */
/** @typedef {Description & ReturnType<typeof readTables>} Data */

export const ROOT = 0;

class Reader {
    /** @param {Uint8Array} bytes */
    constructor(bytes) {
        this.bytes = bytes;
        this.at = 0;
    }

    /**
     * Fills an array with unsigned LEB128 numbers.
     * @template {Uint8Array | Uint32Array | Float64Array} T
     * @param {T} array
     */
    fill(array) {
        const bytes = this.bytes;
        let at = this.at;
        for (let row = 0; row < array.length; row++) {
            let byte = bytes[at++];
            let value = byte & 127;
            for (let scale = 128; byte > 127; scale *= 128) {
                byte = bytes[at++];
                value += (byte & 127) * scale;
            }
            array[row] = value;
        }
        this.at = at;
        return array;
    }

    number() {
        return this.fill(new Float64Array(1))[0];
    }

    ids() {
        return this.fill(new Uint32Array(this.number()));
    }

    amounts() {
        return this.fill(new Float64Array(this.number()));
    }

    /** @param {Rows[]} runs  each starts again from 0, and holds differences */
    times(runs) {
        const times = this.amounts();
        for (const { first, end } of runs)
            for (let row = first + 1; row < end; row++) times[row] += times[row - 1];
        return times;
    }

    text() {
        const size = this.number();
        return new TextDecoder().decode(this.bytes.subarray(this.at, (this.at += size)));
    }
}

/**
 * @param {Reader} reader
 * @returns {Nodes}
 */
function readNodes(reader) {
    const routine = reader.ids();
    const parent = reader.ids(); // at first, how many levels lie between it and the node before
    const end = new Uint32Array(routine.length).fill(routine.length);
    for (let node = 1; node < routine.length; node++) {
        let caller = node - 1;
        for (let climbs = parent[node]; climbs; climbs--, caller = parent[caller])
            end[caller] = node;
        parent[node] = caller;
    }
    return { routine, parent, end };
}

/**
 * @param {Reader} reader
 * @param {Track[]} tracks
 */
function readTables(reader, tracks) {
    const times = (/** @type {"samples" | "spans" | "wakeups" | "sleeps"} */ table) =>
        reader.times(tracks.map((track) => track[table]));
    return {
        nodes: readNodes(reader),
        // A leaf is a stack, and the line at its top.
        leaves: { node: reader.ids(), line: reader.ids() },
        samples: {
            time: times("samples"),
            event: reader.ids(),
            leaf: reader.ids(),
            period: reader.amounts(),
            repeats: reader.ids(), // how many more samples each stands for; empty if none does
        },
        spans: { start: times("spans"), length: reader.amounts(), state: reader.ids() },
        // A waker is a track plus 1, or 0.
        wakeups: { time: times("wakeups"), waker: reader.ids() },
        sleeps: { end: times("sleeps"), waker: reader.ids() },
    };
}

/**
 * @param {string} base64
 * @returns {Promise<ArrayBuffer>}
 */
function inflate(base64) {
    const text = atob(base64);
    const packed = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Response(stream).arrayBuffer();
}

/**
 * @param {string} text parts in base64, with commas between them
 * @returns {Promise<Data>}
 */
export async function unpack(text) {
    const parts = await Promise.all(text.split(",").map(inflate));
    const bytes = new Uint8Array(parts.reduce((size, part) => size + part.byteLength, 0));
    let size = 0;
    for (const part of parts) {
        bytes.set(new Uint8Array(part), size);
        size += part.byteLength;
    }
    const reader = new Reader(bytes);
    /** @type {Description} */
    const description = JSON.parse(reader.text());
    return { ...description, ...readTables(reader, description.tracks) };
}

/**
 * The first of some rows, which are in order, whose time is not below `time`.
 * @param {Float64Array} times
 * @param {Rows} rows
 * @param {number} time
 */
export function rowAt(times, { first, end }, time) {
    while (first < end) {
        const middle = (first + end) >>> 1;
        if (times[middle] < time) first = middle + 1;
        else end = middle;
    }
    return first;
}
