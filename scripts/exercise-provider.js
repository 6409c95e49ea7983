// Runs the Terraform provider's bundle through a typical start, so that V8 compiles what every start needs, and saves
// the response with the provider's schema.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { promisify } from 'node:util';
import { Client, credentials } from '@grpc/grpc-js';

const CONFIG = { metadata: [{ name: 'a' }], spec: [{ container: [{ name: 'a', image: 'a' }] }] };
const POD = { kind: 'Pod', metadata: { name: 'a' }, spec: { containers: [{ name: 'a', image: 'a' }] } };
const KUBECONFIG = `current-context: a
contexts:
  - name: a
    context: { cluster: a }
clusters:
  - name: a
    cluster:
      server: https://localhost
`;

export async function exerciseProvider(bundle) {
  // Outside Terraform it refuses to serve.
  await bundle
    .program()
    .parseAsync(['terraform-provider'], { from: 'user' })
    .catch(() => {});
  // Ignore the cluster settings of the user who builds.
  const environment = process.env;
  const directory = mkdtempSync(`${tmpdir()}/lxpod-`);
  process.env = { LXPOD_RUN_DIR: directory };
  const provider = bundle.createProvider();
  await exercisePods(provider, directory);
  await exerciseProtocol(bundle, provider, directory);
  process.env = environment;
  rmSync(directory, { recursive: true });
}

async function exercisePods({ configure, resources, dataSources }, directory) {
  const call = { signal: new AbortController().signal, report() {} };
  writeFileSync(`${directory}/kubeconfig`, KUBECONFIG);
  await configure({ config_path: `${directory}/kubeconfig` }, call);
  await configure({}, call);
  const api = createServer((_, response) => response.end(JSON.stringify(POD)));
  await once(api.listen(`${directory}/api.sock`), 'listening');
  dataSources.kubernetes_pod.validate(CONFIG, call);
  await dataSources.kubernetes_pod.read(CONFIG, call);
  resources.kubernetes_pod.validate(CONFIG, call);
  await resources.kubernetes_pod.plan({ config: CONFIG }, call);
  api.close();
}

async function exerciseProtocol({ createMethods, listen, issueCertificate, SCHEMA_METHOD }, provider, directory) {
  issueCertificate({ subject: 'CN=localhost', dnsNames: ['localhost'] });
  const { server } = await listen(createMethods(provider), { socket: `${directory}/sock` });
  const client = new Client(`unix:${directory}/sock`, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const bytes = (message) => message;
  const ask = (method) => promisify(client.makeUnaryRequest.bind(client))(method, bytes, bytes, Buffer.alloc(0));
  writeFileSync('dist/terraform-provider.schema', await ask(SCHEMA_METHOD));
  await ask('/tfplugin6.Provider/ValidateProviderConfig');
  client.close();
  server.close();
}
