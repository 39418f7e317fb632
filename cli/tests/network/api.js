// A web API on ports 443 and 8080. It notes each request in `requests.log`, and echoes it in awkward ways.
const crypto = require("node:crypto");
const fs = require("node:fs");
const { setTimeout: pause } = require("node:timers/promises");

function note(request, body = "") {
  const { url, headers, httpVersion, socket } = request;
  fs.appendFileSync("requests.log", JSON.stringify({ url, headers, body, httpVersion, port: socket.remotePort }) + "\n");
}

let release;
async function answer(request, reply) {
  note(request, Buffer.concat(await request.toArray()).toString());
  const echo = `${request.headers.authorization} ${request.url}`;
  const path = request.url.split("?")[0];
  if (path === "/gzip") return reply.writeHead(200, { "content-encoding": "gzip" }).end(require("node:zlib").gzipSync(echo));
  if (path === "/refuse") return reply.writeHead(403).end("SignatureDoesNotMatch");
  if (path === "/release") release();
  reply.setHeader("x-echo", echo);
  if (path === "/events") {
    reply.write("data: first\n\n");
    await new Promise((resolve) => (release = resolve));
  }
  for (const piece of echo.match(/.{1,9}/g)) {
    reply.write(piece);
    await pause(2);
  }
  reply.end();
}

function upgrade(request, socket) {
  note(request);
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = crypto.createHash("sha1").update(key).digest("base64");
  socket.write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const frame = (first, text) => socket.write(Buffer.concat([Buffer.from([first, text.length]), Buffer.from(text)]));
  socket.on("error", () => {}).once("data", () => (frame(0x01, request.url.slice(0, 20)), frame(0x80, request.url.slice(20))));
}

const tls = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("ca.pem"), allowHTTP1: true };
require("node:http").createServer(answer).listen(8080);
require("node:http2").createSecureServer(tls, answer).on("upgrade", upgrade).listen(443);
