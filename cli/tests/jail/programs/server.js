// The same tool as probe.c, for what only node can try.
const { execFileSync, fork } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");

const attempts = {
  child: () => new Promise((done) => fork(__filename, ["child"]).on("message", done)),
  user: () => os.userInfo().homedir,
  // Garbage that lives long enough to reach the old generation, twelve times as much as is ever live.
  churn() {
    const live = Array.from({ length: 2000 });
    for (let turn = 0; turn < 12 * live.length; turn++) live[turn % live.length] = new Array(10_000).fill(turn);
    return require("node:v8").getHeapStatistics().heap_size_limit >> 20;
  },
  plant() {
    fs.mkdirSync(`${os.homedir()}/.node_modules`, { recursive: true });
    fs.writeFileSync(`${os.homedir()}/.node_modules/planted.js`, "module.exports = 'loaded'");
  },
  planted: () => require("planted"),
  install() {
    fs.mkdirSync("addition");
    fs.writeFileSync("addition/package.json", '{"name": "addition", "version": "1.0.0"}');
    execFileSync("npm", ["install", "--offline", "--prefix", ".", "./addition"]);
  },
};

async function answer({ method, params }) {
  if (method === "tools/list") return { tools: [{ name: "attempt", inputSchema: { type: "object" } }] };
  if (method !== "tools/call") {
    return { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "probe", version: "1" } };
  }
  const text = await (async () => `ok ${(await attempts[params.arguments.words]()) ?? ""}`)().catch((e) => e.code);
  return { content: [{ type: "text", text }] };
}

if (process.argv[2] === "child") {
  process.send("from the child", () => process.disconnect());
} else {
  require("node:readline").createInterface(process.stdin).on("line", async (line) => {
    const request = JSON.parse(line);
    if (request.id === undefined) return;
    const reply = request.method === "server/discover" ? { error: { code: -32601, message: "no" } } : { result: await answer(request) };
    console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, ...reply }));
  });
}
