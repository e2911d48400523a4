// The official TypeScript SDK as a client: sdk_client.cjs TRANSPORT TARGET ERA TOOL ARGUMENTS. Prints what it saw.
'use strict';

const [kind, target, era, name, args] = process.argv.slice(2);
const info = { name: 'typescript-sdk', version: '1' };
const capabilities = { elicitation: {} };
const answer = () => ({ action: 'accept', content: { name: 'Ada' } });

// Only the 1.x SDK has a WebSocket transport.
async function overWebSocket() {
  const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
  const { WebSocketClientTransport } = require('@modelcontextprotocol/sdk/client/websocket.js');
  const client = new Client(info, { capabilities });
  client.setRequestHandler(require('@modelcontextprotocol/sdk/types.js').ElicitRequestSchema, answer);
  const transport = new WebSocketClientTransport(new URL(target));
  let version;
  transport.setProtocolVersion = (agreed) => (version = agreed);
  await client.connect(transport);
  return { client, version, call: (params, options) => client.callTool(params, undefined, options) };
}

async function overStdioOrHttp() {
  const { Client, StreamableHTTPClientTransport } = require('@modelcontextprotocol/client');
  const { StdioClientTransport } = require('@modelcontextprotocol/client/stdio');
  const client = new Client(info, { capabilities, versionNegotiation: { mode: era === 'legacy' ? 'legacy' : 'auto' } });
  client.setRequestHandler('elicitation/create', answer);
  await client.connect(
    kind === 'stdio' ? new StdioClientTransport({ command: target }) : new StreamableHTTPClientTransport(new URL(target)),
  );
  return { client, version: client.getNegotiatedProtocolVersion(), call: (...given) => client.callTool(...given) };
}

async function main() {
  const { client, version, call } = await (kind === 'ws' ? overWebSocket() : overStdioOrHttp());
  let progress = 0;
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const result = await call({ name, arguments: JSON.parse(args) }, { onprogress: () => progress++ });
  const { contents } = await client.readResource({ uri: (await client.listResources()).resources[0].uri });
  await client.close();
  console.log(JSON.stringify({ version, tools, text: result.content[0].text, resource: contents[0].text, progress }));
}

main();
