// Starts the page. Every change of state takes one road: into the URL, then through draw().
import { connectControls, drawControls, drawHeadings } from "./controls.js";
import { unpack } from "./data.js";
import { drawDetails } from "./details.js";
import { byId, fill } from "./dom.js";
import { FunctionTable } from "./functions.js";
import { Graph } from "./graph.js";
import { Listing } from "./listing.js";
import { PREFERS_DARK, Scene } from "./scene.js";
import { isGraph, readState, writeState } from "./state.js";
import { HeatMap } from "./subsecond.js";
import { Timeline } from "./tracks.js";

// Browsers refuse a history that changes with every move of the pointer.
const URL_DELAY = 150;

/** @param {import("./data.js").Data} data */
function start(data) {
    let pending = 0;
    const scene = new Scene(data, readState(data), (isStep) => {
        clearTimeout(pending);
        if (isStep) writeState(data, scene.state, true);
        else pending = setTimeout(() => writeState(data, scene.state, false), URL_DELAY);
        draw();
    });
    const panels = {
        timeline: new Timeline(scene),
        heat: new HeatMap(scene),
        graph: new Graph(scene),
        functions: new FunctionTable(scene),
        source: new Listing(scene),
    };

    function draw() {
        const { tab, overview } = scene.state;
        const shown = [overview, isGraph(tab) ? "graph" : tab];
        for (const id of Object.keys(panels)) byId(id).hidden = !shown.includes(id);
        drawControls(scene);
        drawDetails(scene);
        for (const [id, panel] of Object.entries(panels)) if (shown.includes(id)) panel.draw();
    }

    addEventListener("popstate", () => scene.nudge(readState(data)));
    PREFERS_DARK.addEventListener("change", draw);
    byId("loading").remove();
    drawHeadings(scene);
    connectControls(scene);
    draw();
    byId("graph").focus();
}

unpack(byId("data").textContent ?? "").then(start, (error) =>
    fill(byId("loading"), `The profile cannot be unpacked. Was the file cut short? (${error})`),
);
