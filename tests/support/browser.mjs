// Runs Playwright code on one page of Chromium: browser.mjs CHROMIUM
// Each line read is {code, values}, and is answered with a line of {result, problems}.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const AsyncFunction = (async () => {}).constructor;

const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(60_000);

const problems = [];
page.on("pageerror", (error) => problems.push(error.stack));
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
await page.route(/^(https?|wss?):/, (route) => {
    problems.push(`a request for ${route.request().url()}`);
    return route.abort();
});

for await (const line of createInterface({ input: process.stdin })) {
    const { code, values } = JSON.parse(line);
    let result;
    try {
        const action = new AsyncFunction("page", ...Object.keys(values), code);
        result = await action(page, ...Object.values(values));
    } catch (error) {
        problems.push(error.stack);
    }
    console.log(JSON.stringify({ result, problems: problems.splice(0) }));
}
await browser.close();
