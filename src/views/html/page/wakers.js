// From a sleep to whoever ended it, in a recording of --wall or --off-cpu.
import { ROOT, rowAt } from "./data.js";
import { NANOSECONDS_A_TICK, chosenEvents, chosenTracks } from "./weights.js";

/** @import { Data, Track, Waker } from "./data.js" */
/** @import { Scene } from "./scene.js" */

/**
 * The waker of the first sleep that ends at a time or later, as an id; or -1.
 * @param {Data} data
 * @param {Track} track
 * @param {number} time
 */
function nextWaker({ sleeps }, track, time) {
    const row = rowAt(sleeps.end, track.sleeps, time);
    return row < track.sleeps.end ? sleeps.waker[row] : -1;
}

/**
 * The sleep that a thread is in at a time, if it is in one and its waker was recorded.
 * @param {Data} data
 * @param {Track} track
 * @param {number} time
 */
export function sleepAt(data, track, time) {
    const { spans, spanStates } = data;
    const span = rowAt(spans.start, track.spans, time) - 1;
    if (span < track.spans.first || spanStates[spans.state[span]] !== "sleeping") return null;
    const range = [spans.start[span], spans.start[span] + spans.length[span]];
    const waker = data.wakers[nextWaker(data, track, time)];
    return waker && time <= range[1] ? { waker, range } : null;
}

/**
 * For each waker, the chosen time of the sleeps that it ended and that have a routine on the stack.
 * @param {Scene} scene
 * @param {number} routine
 */
export function weighWakers({ data, choice }, routine) {
    const { nodes, leaves, samples } = data;
    const sums = new Float64Array(data.wakers.length);
    if (!sums.length) return sums;
    const isWithin = new Uint8Array(nodes.routine.length).fill(+(routine === ROOT));
    for (let node = 1; node < isWithin.length; node++)
        isWithin[node] = isWithin[nodes.parent[node]] || +(nodes.routine[node] === routine);
    const wanted = chosenEvents(data, choice).map(
        (is, event) => +(is && data.events[event].state === "sleeping"),
    );
    const [start = -Infinity, end = Infinity] = choice.range;
    for (const track of chosenTracks(data, choice))
        for (let row = rowAt(samples.time, track.samples, start); row < track.samples.end; row++) {
            if (!wanted[samples.event[row]] || !isWithin[leaves.node[samples.leaf[row]]]) continue;
            const time = samples.time[row];
            const weight =
                Math.min(samples.period[row], (time - start) * NANOSECONDS_A_TICK) -
                Math.max(time - end, 0) * NANOSECONDS_A_TICK;
            const waker = nextWaker(data, track, time);
            if (weight > 0 && waker >= 0) sums[waker] += weight;
        }
    return sums;
}

/**
 * "worker 1234", or "a timer".
 * @param {Data} data
 * @param {Waker} waker
 */
export function wakerName(data, { label, track }) {
    const name = label.replace(/^\[(woken by )?|\]$/g, "");
    return track < 0 ? name : `${name} ${data.tracks[track].tid}`;
}

/**
 * Shows what a waker that is a recorded thread did in a range of time.
 * @param {Scene} scene
 * @param {Waker} waker
 * @param {number[]} range
 */
export function followWaker(scene, waker, range) {
    scene.go({ thread: waker.track, process: "", pid: -1, range, state: "", zoom: [], routine: -1 });
}
