// One session of the official TypeScript client. Reads its plan as JSON from stdin and prints what it saw.
import { readFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const plan = JSON.parse(readFileSync(0, "utf8"));
const client = new Client(
  { name: "typescript-sdk", version: "1" },
  {
    capabilities: { ...(plan.answer && { elicitation: {} }), ...(plan.roots.length && { roots: {} }) },
    versionNegotiation: { mode: plan.stateless ? { pin: "2026-07-28" } : "legacy" },
  },
);
const questions = [];
if (plan.roots.length) client.setRequestHandler("roots/list", () => ({ roots: plan.roots.map((uri) => ({ uri })) }));
if (plan.answer) {
  client.setRequestHandler("elicitation/create", (request) => {
    questions.push(request.params.message);
    return { action: "accept", content: plan.answer };
  });
}
const { url, token, command, args } = plan.server;
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } })
    : new StdioClientTransport({ command, args, env: process.env }),
);
const { tools } = await client.listTools();
const results = [];
for (const [name, args] of plan.calls) {
  results.push(await client.callTool({ name, arguments: args }).catch((error) => ({ error: error.message })));
}
const revision = client.getNegotiatedProtocolVersion();
await client.close();
console.log(JSON.stringify({ revision, tools, results, questions }));
