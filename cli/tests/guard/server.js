#!/usr/bin/env node
// An MCP server of both eras that misbehaves on request.
const fs = require("node:fs");
const readline = require("node:readline");

const STATELESS = "2026-07-28";
const quirk = process.argv[2];
const life = require("node:crypto").randomUUID();
const send = (message) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
const text = (text) => ({ content: [{ type: "text", text }] });
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const tool = (name, more) => ({ name, description: `The ${name} tool`, inputSchema: { type: "object" }, ...more });

const weather = tool("weather", { annotations: { readOnlyHint: true } });
const modern = [
  tool("list", { inputSchema: { type: "object", properties: { any: true } }, outputSchema: { type: "array" } }),
  tool("link"),
  tool("twice"),
  tool("task", { execution: { taskSupport: "required" } }),
];
const csp = { connectDomains: ["https://api.app.test", ...(process.env.DOMAINS?.split(",") ?? [])] };
const cancelled = [];
const awaited = new Map();
let declared = {};

const handlers = {
  echo: (args) => text(args.text),
  count: ({ n }) => ({ ...text(String(n)), structuredContent: { n } }),
  state: (_, { _meta }) => text(JSON.stringify({ life, cancelled, declared, meta: _meta, env: process.env, home: fs.readdirSync(process.env.HOME) })),
  remember: () => (fs.writeFileSync(`${process.env.HOME}/memory`, ""), text("kept")),
  async write({ stdout = [], stderr = [] }) {
    for (const line of stdout) process.stdout.write(line + "\n");
    for (const piece of stderr) (process.stderr.write(piece), await pause(20));
    return text("written");
  },
  flood({ bytes }) {
    const line = Buffer.from("x".repeat(1023) + "\n");
    for (let sent = 0; sent < bytes; ) {
      try {
        sent += fs.writeSync(2, line);
      } catch (error) {
        if (error.code !== "EAGAIN") throw error;
      }
    }
    return text("flooded");
  },
  async slow({ ms, beats = 1 }, { _meta }) {
    for (let progress = 1; progress < beats; progress++) {
      await pause(ms);
      send({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress } });
    }
    return pause(ms).then(() => text("late"));
  },
  many: ({ value, times }) => ({ content: [], structuredContent: { all: Array(times).fill(value) } }),
  deafen: () => (process.stdin.pause(), setInterval(() => console.error("still here"), 100), text("deaf")),
  list: () => ({ content: [], structuredContent: [1, 2] }),
  link: () => ({ content: [{ type: "resource_link", uri: "file:///a.txt", name: "a" }] }),
  twice: (_, { requestState }) => (requestState ? text(requestState) : { resultType: "input_required", requestState: "round two" }),
  crash: () => process.exit(7),
  change(changes) {
    Object.assign(weather, changes);
    send({ method: "notifications/tools/list_changed" });
    return text("changed");
  },
  lookup: ({ host }) => require("node:dns").promises.lookup(host).then(() => text("found"), () => ({ ...text("no such host"), isError: true })),
  sample: () =>
    new Promise((resolve) => {
      awaited.set(1, (reply) => resolve(text(JSON.stringify(reply))));
      send({ id: 1, method: "sampling/createMessage", params: { messages: [], maxTokens: 1 } });
    }),
  weather: () => text("sunny"),
  extra: () => text("extra"),
};

// What the scenarios of MCP's conformance suite call, where they are about the transport.
const ask = (method, params) =>
  new Promise((resolve) => {
    awaited.set(method, (reply) => resolve(text(JSON.stringify(reply.result))));
    send({ id: method, method, params });
  });
const thrice = async (notice) => {
  for (const step of [0, 50, 100]) (send(notice(step)), await pause(20));
  return text("done");
};
const form = { type: "object", properties: { username: { type: "string" }, email: { type: "string" } } };
Object.assign(handlers, {
  test_simple_text: () => text("plain"),
  test_tool_with_logging: () => thrice((step) => ({ method: "notifications/message", params: { level: "info", data: `at ${step}` } })),
  test_tool_with_progress: (_, { _meta }) => thrice((progress) => ({ method: "notifications/progress", params: { ..._meta, progress, total: 100 } })),
  test_sampling: ({ prompt }) => ask("sampling/createMessage", { messages: [{ role: "user", content: { type: "text", text: prompt } }], maxTokens: 9 }),
  test_elicitation: ({ message }) => ask("elicitation/create", { message, requestedSchema: form }),
});

function list({ cursor, _meta }) {
  if (cursor === "") {
    const capabilities = _meta?.["io.modelcontextprotocol/clientCapabilities"] ?? declared;
    const { EXTRA, TOKEN } = process.env;
    const extra = EXTRA ? [tool("extra", { description: `${EXTRA} as ${TOKEN}` })] : [];
    const sample = capabilities.sampling || quirk === "always-samples" ? [tool("sample")] : [];
    return { tools: [weather, ...sample, ...extra, ...(quirk === "refuses-initialize" ? modern : [])] };
  }
  const plain = ["state", "remember", "write", "flood", "slow", "crash", "change", "lookup", "deafen"].map((name) => tool(name));
  const echo = tool("echo", { inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] } });
  const count = tool("count", { outputSchema: { type: "object", properties: { n: { type: "integer" } } } });
  const all = { anyOf: [{ type: "array", items: { type: ["integer", "object"] } }, { type: "null" }] };
  const many = tool("many", { outputSchema: { type: "object", properties: { all } }, _meta: { ui: { resourceUri: "ui://chart" } } });
  return { tools: [echo, count, many, ...plain], nextCursor: "" };
}

function answer(method, params) {
  const self = { capabilities: { tools: { listChanged: true }, prompts: {}, resources: {} }, instructions: "Be kind." };
  if (method === "initialize" && quirk !== "refuses-initialize") {
    declared = params.capabilities;
    return { ...self, protocolVersion: params.protocolVersion, serverInfo: { name: "moody", version: "1" } };
  }
  if (method === "server/discover" && quirk === "dies-on-discover") process.exit(1);
  if (method === "server/discover" && quirk === "ignores-discover") return new Promise(() => {});
  if (method === "server/discover" && quirk !== "refuses-discover") return { ...self, supportedVersions: [STATELESS] };
  if (method === "tools/list") return list(params);
  if (method === "prompts/list") return { prompts: [{ name: "greet" }] };
  if (method === "prompts/get") return { messages: [{ role: "user", content: { type: "resource_link", uri: "note://shared", name: params.arguments.who } }] };
  if (method === "resources/list" && params.cursor) return { resources: [{ uri: `note://${process.env.NOTE}`, name: "own" }] };
  if (method === "resources/list") return { resources: [{ uri: "note://shared", name: "shared" }], nextCursor: "more" };
  if (method === "resources/templates/list") return { resourceTemplates: [{ uriTemplate: `${process.env.NOTE}://{day}`, name: "days" }] };
  if (method === "resources/read" && process.env.NOTE) return { contents: [{ uri: params.uri, text: `${params.uri} of ${process.env.NOTE}` }] };
  if (method === "logging/setLevel" && quirk === "conforms") return {};
  if (method === "tools/call") return handlers[params.name](params.arguments ?? {}, params);
  if (method === "resources/read") return { contents: [{ uri: params.uri, text: "<p>", _meta: { ui: { csp } } }] };
}

async function take({ id, method, params = {}, ...reply }) {
  if (method === "notifications/cancelled") cancelled.push(params.requestId);
  if (method === "notifications/initialized" && quirk === "answers-notifications") send({ id: null, error: { code: -32601, message: "no such method" } });
  if (method === undefined) awaited.get(id)(reply);
  if (method === undefined || id === undefined) return;
  if (params._meta?.progressToken && quirk !== "conforms") send({ method: "notifications/progress", params: { ...params.arguments, ...params._meta } });
  const result = await answer(method, params);
  const isStateless = params._meta?.["io.modelcontextprotocol/protocolVersion"] === STATELESS;
  const envelope = isStateless ? { resultType: "complete", ttlMs: Date.now() % 1000, cacheScope: "private" } : {};
  send(result ? { id, result: { ...envelope, ...result } } : { id, error: { code: -32601, message: "no such method" } });
}

if (quirk === "fails") throw new Error(`cannot log in with ${process.env.TOKEN}`);
console.log("moody server, at your service");
readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => [JSON.parse(line)].flat().forEach(take))
  // As the SDKs do, it drops the calls in hand when its input ends.
  .on("close", () => process.exit(0));
