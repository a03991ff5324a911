// Which threads a baseline is of. One of another time or recording follows what is chosen, so that
// a process or a thread is compared with its own like and not with everything.
import { chosenTracks } from "./weights.js";

/** @import { Data, Track } from "./data.js" */
/** @import { State } from "./state.js" */

/**
 * Whether a track is of the same thread or process as `model`. Ids differ between recordings, so
 * there namesakes are paired in the order of their ids; if they differ in number, all count.
 * @param {Data} data
 * @param {Track} model
 * @param {"pid" | "tid"} key
 * @returns {(track: Track) => boolean}
 */
function likenessTo({ tracks, origins }, model, key) {
    const isNamesake = (/** @type {Track} */ track) =>
        track.process === model.process && (key === "pid" || track.commonName === model.commonName);
    const namesakes = origins.map(() => /** @type {Set<number>} */ (new Set()));
    for (const track of tracks.filter(isNamesake)) namesakes[track.origin].add(track[key]);
    const ids = namesakes.map((set) => [...set].sort((a, b) => a - b));
    const own = ids[model.origin];
    const rank = own.indexOf(model[key]);
    return (track) =>
        isNamesake(track) &&
        (ids[track.origin].length !== own.length || ids[track.origin][rank] === track[key]);
}

/**
 * @param {Data} data
 * @param {State} state
 * @returns {{tracks: Track[], label: string}} the label is empty for all of its recordings
 */
export function baselineTasks(data, state) {
    const { baseOrigins: origins, baseProcess: process, basePid: pid, baseThread: thread } = state;
    const tracks = chosenTracks(data, { ...state, origins, process, pid, thread });
    const label = data.tracks[thread]?.name ?? (pid < 0 ? process : `${process} ${pid}`);
    const [model] = chosenTracks(data, state);
    const follows =
        model &&
        (`${origins}` !== `${state.origins}` || `${state.baseRange}` !== `${state.range}`) &&
        thread < 0 &&
        (pid < 0 || pid === model.pid) &&
        (!process || process === model.process);
    if (follows && state.thread >= 0) {
        const alike = tracks.filter(likenessTo(data, model, "tid"));
        const name = alike[0]?.name ?? model.name;
        return { tracks: alike, label: alike.length > 1 ? `all threads named ${name}` : name };
    }
    if (follows && state.pid >= 0)
        return { tracks: tracks.filter(likenessTo(data, model, "pid")), label: model.process };
    if (follows && state.process && pid < 0)
        return {
            tracks: tracks.filter((track) => track.process === model.process),
            label: model.process,
        };
    return { tracks, label };
}
