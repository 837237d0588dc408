# shellcheck shell=sh
node --input-type=module <<'END'
import { appendFile, readFile, stat, writeFile } from "node:fs/promises";
let total = 0;
for (let round = 0; round < 2000; round++) {
    const name = `note-${round % 50}.json`;
    await writeFile(name, JSON.stringify({ round }));
    total += JSON.parse(await readFile(name, "utf8")).round;
    await appendFile("log", "!");
}
console.log(total, (await stat("log")).size);
END
