// Spends 50, 30 and 20 per cent of its work under half(), third() and fifth(), for the given
// number of milliseconds, and prints its cycles a second. The tests know its line numbers.
function spin(n) {
    let sum = 0;
    for (let i = 0; i < n; i++) sum = (sum * 31 + i) % 8191;
    return sum;
}
function half(n) {
    return spin(5 * n) + 1;
}
class Shares {
    third(n) {
        return spin(3 * n) + 1;
    }
}
const table = {};
table.fifth = function (n) {
    return [2 * n].map(function each(count) {
        return spin(count) + 1;
    });
};
function cycle(shares, n) {
    let sum = half(n);
    sum += shares.third(n);
    return sum + table.fifth(n)[0];
}
function main(milliseconds, n) {
    const shares = new Shares();
    const end = process.cpuUsage().user + 1000 * milliseconds;
    const began = performance.now();
    let cycles = 0;
    for (; process.cpuUsage().user < end; cycles += 50)
        for (let i = 0; i < 50; i++) globalThis.result = cycle(shares, n);
    console.log((1000 * cycles) / (performance.now() - began));
}

console.log("started");
main(Number(process.argv[2]), Number(process.argv[3] ?? 2000));
