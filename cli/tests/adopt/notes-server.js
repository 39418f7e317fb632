#!/usr/bin/env node
// A small MCP server whose behaviour depends on its settings, as real ones' does.
const fs = require("node:fs");
const os = require("node:os");
const { version } = require("./package.json");

const args = process.argv.slice(2);
if (args.includes("--crash") || args.includes(`--crash-in=${version}`)) {
  console.error(`cannot start with ${args.join(" ")} and ${process.env.NOTES_TOKEN}`);
  process.exit(3);
}
if (require("./package.json").needsFolder && args.length === 0) {
  console.error("usage: notes-server FOLDER");
  process.exit(2);
}

if (process.env.NOTES_CONFIG) {
  if (fs.existsSync(`${os.homedir()}/.config/x/config.json`)) console.error("it has settings");
  fs.readFile(`${os.homedir()}/.x/notes.json`, () => {});
  fs.readFile(`${os.homedir()}/.never-made/a.json`, () => {});
}

const tools = {
  about: () => JSON.stringify({ version, args, env: process.env }),
  read: ({ path }) => fs.readFileSync(path.replace(/^~/, os.homedir()), "utf8"),
  write: ({ path }) => fs.writeFileSync(path, "written") ?? "done",
};
if (process.env.NOTES_EXTRA) tools.extra = () => "extra";

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "notes", version },
  }),
  "tools/list": () => ({
    tools: Object.keys(tools).map((name) => ({
      name,
      description: `The ${name} tool`,
      inputSchema: { type: "object", properties: { path: { type: "string" } } },
    })),
  }),
  "tools/call": ({ name, arguments: input }) => {
    try {
      return { content: [{ type: "text", text: tools[name](input) }] };
    } catch (error) {
      return { content: [{ type: "text", text: error.code }], isError: true };
    }
  },
};

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = methods[method] ? { result: methods[method](params) } : { error: { code: -32601, message: "unknown" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
