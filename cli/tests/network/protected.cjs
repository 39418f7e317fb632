// An MCP server behind OAuth on port 7000, made of the official SDK's parts. It is run in a folder that has the SDK.
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);

const address = new URL("http://localhost:7000/mcp");
const provider = new (sdk("examples/server/demoInMemoryOAuthProvider").DemoInMemoryAuthProvider)();
const app = require("express")();
app.use(sdk("server/auth/router").mcpAuthRouter({ provider, issuerUrl: new URL(address.origin), resourceServerUrl: address }));
app.all("/mcp", sdk("server/auth/middleware/bearerAuth").requireBearerAuth({ verifier: provider }), async (request, reply) => {
  const server = new (sdk("server/mcp").McpServer)({ name: "protected", version: "1" });
  server.registerTool("whoami", {}, ({ authInfo }) => ({ content: [{ type: "text", text: `client ${authInfo.clientId}` }] }));
  const transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({});
  await server.connect(transport);
  await transport.handleRequest(request, reply);
});
app.listen(7000, "127.0.0.1");
