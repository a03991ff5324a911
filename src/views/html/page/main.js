// Starts the page. Every change of state takes one road: into the URL, then through draw().
import { Address } from "./address.js";
import { connectControls, drawControls, drawHeadings } from "./controls.js";
import { unpack } from "./data.js";
import { drawDetails } from "./details.js";
import { byId, fill } from "./dom.js";
import { FunctionTable } from "./functions.js";
import { Graph } from "./graph.js";
import { keepLabelsFitted } from "./labels.js";
import { Listing } from "./listing.js";
import { MemoryChart } from "./memory.js";
import { PREFERS_DARK, Scene } from "./scene.js";
import { Services } from "./services.js";
import { isGraph } from "./state.js";
import { Steps } from "./steps.js";
import { HeatMap } from "./subsecond.js";
import { Timeline } from "./tracks.js";

/**
 * If drawing hides or replaces what has the focus, the focus goes to that part's panel.
 * @param {string} overview
 * @param {string} view
 * @param {() => void} draw
 */
function keepingFocus(overview, view, draw) {
    const focused = document.activeElement;
    const heir = focused?.closest("#details")
        ? "details"
        : focused?.closest("#services, #timeline, #heat, #time-bar")
          ? overview
          : view;
    draw();
    if (focused && !focused.getClientRects().length) byId(heir).focus({ preventScroll: true });
}

/** @param {import("./data.js").Data} data */
function start(data) {
    const address = new Address(data);
    // The theme is a preference, not a step: Back leaves it alone.
    const steps = new Steps((fragment) => {
        scene.state = { ...address.read(fragment), theme: scene.state.theme };
        steps.amend(address.write(scene.state));
        draw();
    });
    const scene = new Scene(data, address.read(steps.fragment), (changes, gesture) => {
        const fragment = address.write(scene.state);
        if ("theme" in changes) steps.amend(fragment);
        else steps.take(fragment, gesture);
        draw();
    });
    const panels = {
        services: new Services(scene),
        timeline: new Timeline(scene),
        heat: new HeatMap(scene),
        graph: new Graph(scene),
        functions: new FunctionTable(scene),
        source: new Listing(scene),
    };
    const memory = new MemoryChart(scene, panels.timeline);

    function draw() {
        const { tab, overview } = scene.state;
        const view = isGraph(tab) ? "graph" : tab;
        keepingFocus(overview, view, () => {
            for (const id of Object.keys(panels)) byId(id).hidden = id !== overview && id !== view;
            drawControls(scene);
            drawDetails(scene);
            for (const [id, panel] of Object.entries(panels)) if (!byId(id).hidden) panel.draw();
            memory.draw();
        });
    }

    PREFERS_DARK.addEventListener("change", draw);
    for (const id of ["functions", "source", "details"]) keepLabelsFitted(byId(id));
    byId("loading").remove();
    drawHeadings(scene);
    connectControls(scene);
    draw();
    byId(isGraph(scene.state.tab) ? "graph" : scene.state.tab).focus();
}

unpack(byId("data").textContent ?? "").then(start, (error) =>
    fill(byId("loading"), `The profile cannot be unpacked. Was the file cut short? (${error})`),
);
