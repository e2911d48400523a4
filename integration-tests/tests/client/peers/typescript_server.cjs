// A server on the official TypeScript SDK, version 2: on stdio, or on HTTP if a port is given.
const http = require('node:http');
const { Readable } = require('node:stream');
const { McpServer, acceptedContent, createMcpHandler, fromJsonSchema, inputRequired } = require('@modelcontextprotocol/server');
const { serveStdio } = require('@modelcontextprotocol/server/stdio');

const object = (properties) => ({ type: 'object', properties });
const text = (value) => ({ content: [{ type: 'text', text: String(value) }] });

function build() {
  const server = new McpServer({ name: 'typescript', version: '1' });
  const inputSchema = fromJsonSchema(object({ a: { type: 'integer', 'x-mcp-header': 'A' }, b: { type: 'integer' } }));
  server.registerTool('add', { inputSchema }, async ({ a, b }, { mcpReq }) => {
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, total: 1 };
    await mcpReq.notify({ method: 'notifications/progress', params });
    return text(a + b);
  });
  server.registerTool('greet', { inputSchema: fromJsonSchema(object({})) }, async (_, { mcpReq }) => {
    const person = acceptedContent(mcpReq.inputResponses, 'who');
    const who = inputRequired.elicit({ message: 'Who are you?', requestedSchema: object({ name: { type: 'string' } }) });
    return person ? text(`Hello, ${person.name}`) : inputRequired({ inputRequests: { who } });
  });
  return server;
}

const port = process.argv[2];
if (port) {
  const handler = createMcpHandler(build);
  const serve = async (request, response) => {
    const { method, headers, url } = request;
    const body = method === 'POST' ? request : undefined;
    const reply = await handler.fetch(new Request(`http://127.0.0.1:${port}${url}`, { method, headers, body, duplex: 'half' }));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    Readable.from(reply.body ?? []).pipe(response);
  };
  http.createServer(serve).listen(port, '127.0.0.1');
} else {
  serveStdio(build);
}
