// Makes, runs and drops functions for the given number of milliseconds, while the collector reuses
// their memory. outer_N calls only inner_N, and N only grows. It needs node's --expose-gc.
const vm = require("vm");

function make(n) {
    return vm.runInThisContext(
        `(function () {
            function inner_${n}(count) {
                let kept = [];
                for (let i = 0; i < count; i++) kept[i & 63] = { i };
                return kept.length;
            }
            return function outer_${n}(count) { return inner_${n}(count) + 1; };
        })`,
        { filename: `made_${n}.js` },
    )();
}

console.log("started");
const end = process.cpuUsage().user + 1000 * Number(process.argv[2]);
for (let n = 0; process.cpuUsage().user < end; n++) {
    const outer = make(n);
    for (let i = 0; i < 3000; i++) outer(300);
    if (n % 2) global.gc();
}
