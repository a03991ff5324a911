// Spends its time in outer -> middle -> inner, for the given number of milliseconds.
function inner(n) {
    let sum = 0;
    for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
    return sum;
}
function middle(n) { return inner(n) + 1; }
function outer(n) { return middle(n) + 1; }

const end = process.cpuUsage().user + 1000 * Number(process.argv[2]);
while (process.cpuUsage().user < end) outer(300000);
