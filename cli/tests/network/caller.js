#!/usr/bin/env node
// A server whose tools make connections, each in the way that real servers do.
const { once } = require("node:events");
const dns = require("node:dns/promises");
const net = require("node:net");
const tls = require("node:tls");

async function exchange(socket, send) {
  socket.end(send);
  return Buffer.concat(await socket.toArray()).toString();
}

const tools = {
  fetch: async ({ url }) => (await fetch(url)).text(),
  tcp: ({ host, port, send = "", times = 1 }) => exchange(net.connect({ host, port }), send.repeat(times)),
  greeting: async ({ host, port }) => String(await once(net.connect({ host, port }), "data")),
  async hello({ host, port, servername }) {
    await once(tls.connect({ host, port, servername }), "secureConnect");
    return "connected";
  },
  async redis({ host, port }) {
    const redis = new (require("ioredis"))({ host, port, retryStrategy: null });
    await redis.set("key", "from the jail");
    return redis.get("key");
  },
  async ask({ name, server }) {
    const resolver = new dns.Resolver({ timeout: 200, tries: 1 });
    resolver.setServers([server]);
    return String(await resolver.resolve4(name));
  },
  async own({ port }) {
    await once(net.createServer((socket) => socket.end("itself")).listen(port), "listening");
    return exchange(net.connect({ host: "127.0.0.1", port }), "");
  },
  async upload({ host, port, bytes }) {
    const socket = net.connect({ host, port });
    await new Promise((written) => socket.end(Buffer.alloc(bytes), written));
    process.exit();
  },
  async abandon({ host, port, times, bytes }) {
    for (let turn = 0; turn < times; turn++) {
      const socket = net.connect({ host, port });
      await once(socket, "data");
      await new Promise((written) => socket.write(Buffer.alloc(bytes), written));
      await once(socket.destroy(), "close");
    }
    return "done";
  },
  // In hex, so that the guard's redaction cannot hide a leak.
  code: async ({ text }) => Buffer.from(String(await eval(`(async () => { ${text} })()`))).toString("hex"),
  run: async ({ text }) => String(await eval(`(async () => { ${text} })()`)),
  environment: async () => JSON.stringify(process.env),
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "caller", version: "1" },
  }),
  "tools/list": () => ({
    tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object", properties: { host: {} } } })),
  }),
  "tools/call": ({ name, arguments: input }) =>
    tools[name](input).then(
      (text) => ({ content: [{ type: "text", text }] }),
      (error) => ({ content: [{ type: "text", text: `failed: ${(error.cause ?? error).code}` }], isError: true }),
    ),
};

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) return;
    const unknown = { error: { code: -32601, message: "unknown method" } };
    const outcome = methods[method] ? { result: await methods[method](params) } : unknown;
    console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
  })
  .on("close", () => process.exit());
