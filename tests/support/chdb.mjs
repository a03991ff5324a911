// ClickHouse's HTTP interface, as far as stethos uses it, before the current version that chdb
// embeds. Usage: node chdb.mjs CHDB-PREFIX DIRECTORY. It prints its port.
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";

const [prefix, directory] = process.argv.slice(2);
const { Session } = createRequire(`${prefix}/`)("chdb");

// Its only shard is the session itself, so the port is never connected to.
function openSession(port) {
    const shard = `<shard><replica><host>127.0.0.1</host><port>${port}</port></replica></shard>`;
    const cluster = `<remote_servers><fleet>${shard}</fleet></remote_servers>`;
    const config = `${directory}/config.xml`;
    writeFileSync(config, `<clickhouse><tcp_port>${port}</tcp_port>${cluster}</clickhouse>`);
    return new Session(`${directory}/data`, { connectionArgs: [`--config-file=${config}`] });
}

async function answer(session, url, body) {
    const parameters = new URL(url, "http://127.0.0.1").searchParams;
    let sql = body.toString();
    if (parameters.has("query")) {
        writeFileSync(`${directory}/rows`, gunzipSync(body));
        sql = parameters.get("query").replace(" FORMAT", ` FROM INFILE '${directory}/rows' FORMAT`);
    }
    parameters.delete("query");
    parameters.delete("wait_end_of_query");
    for (const [name, value] of parameters) session.query(`SET ${name} = '${value}'`);
    try {
        const format = sql.endsWith(" FORMAT RowBinary") ? "RowBinary" : "TabSeparated";
        return (await session.queryAsync(sql, { format })).bytes();
    } finally {
        for (const name of parameters.keys()) session.query(`SET ${name} = DEFAULT`);
    }
}

let session;
let turn = Promise.resolve();
const server = createServer(async (request, response) => {
    const pieces = [];
    for await (const piece of request) pieces.push(piece);
    turn = turn
        .then(() => answer(session, request.url, Buffer.concat(pieces)))
        .then((rows) => response.end(rows))
        .catch((error) => response.writeHead(500).end(error.message));
});
server.listen(0, "127.0.0.1", () => {
    session = openSession(server.address().port);
    console.log(server.address().port);
});
