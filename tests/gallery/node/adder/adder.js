#!/usr/bin/env node
// Workers count in shared memory; the total goes through a watched file and an HTTP server.
const { once } = require("events");
const fs = require("fs");
const http = require("http");
const { Worker, isMainThread, workerData } = require("worker_threads");

async function main() {
    const counter = new Int32Array(new SharedArrayBuffer(4));
    const start = () => new Worker(__filename, { workerData: counter });
    await Promise.all(Array.from({ length: Number(process.argv[2]) }, () => once(start(), "exit")));

    const watcher = fs.watch(".");
    const [[, name]] = await Promise.all([once(watcher, "change"), fs.promises.writeFile("total", `${counter}`)]);
    watcher.close();

    const server = http.createServer((_, response) => fs.createReadStream(name).pipe(response));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const [response] = await once(http.get(`http://127.0.0.1:${server.address().port}`), "response");
    response.pipe(process.stdout);
    server.close();
}

if (isMainThread)
    main();
else
    for (let count = 0; count < 1000000; count++)
        Atomics.add(workerData, 0, 1);
