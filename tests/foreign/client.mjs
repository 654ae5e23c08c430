// One visit by the TypeScript SDK's client, reported as JSON. Arguments: the era, and the transport's settings as JSON.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, settings] = [process.argv[2], JSON.parse(process.argv[3])];
const client = new Client(
  { name: "typescript", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: era } },
);
const questions = [];
client.setRequestHandler("elicitation/create", async ({ params }) => {
  questions.push(params.message);
  const fields = Object.keys(params.requestedSchema.properties);
  return { action: "accept", content: Object.fromEntries(fields.map((field) => [field, true])) };
});
await client.connect(
  settings.url
    ? new StreamableHTTPClientTransport(new URL(settings.url), { requestInit: { headers: settings.headers } })
    : new StdioClientTransport(settings),
);

const call = (name, args, options) => client.callTool({ name, arguments: args }, options);
const text = async (name, args) => (await call(name, args)).content[0].text;
const seen = { version: client.getNegotiatedProtocolVersion(), questions };
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.hosts = (await client.readResource({ uri: "ssh://servers" })).contents[0].text;
seen.command = await text("ssh_exec", { host: "web", command: "echo é😀; exit 3" });
await call("ssh_write_file", { host: "web", path: "note", content: "é😀\n" });
seen.file = await text("ssh_read_file", { host: "web", path: "note" });
seen.failure = await call("ssh_exec", { host: "absent", command: "true" });
seen.approved = await text("ssh_exec", { host: "careful", command: "echo once >> approved" });

const cancel = new AbortController();
const slow = { host: "web", command: "echo $$ > pid; echo begun; sleep 100" };
const onprogress = ({ message }) => message === "begun" && cancel.abort();
seen.cancelled = await call("ssh_exec", slow, { signal: cancel.signal, onprogress }).then(() => false, () => true);
seen.stopped = await text("ssh_exec", { host: "web", command: "while kill -0 $(cat pid); do sleep 0.1; done 2>&-", timeout: 20 });

await client.close();
console.log(JSON.stringify(seen));
