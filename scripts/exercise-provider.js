// Puts the Terraform provider's bundle through the start of a run, so that V8 compiles what every start needs, and keeps
// the answer that has its schema.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { promisify } from 'node:util';
import { Client, credentials } from '@grpc/grpc-js';

export async function exerciseProvider({ program, createProvider, methodsOf, listen, newIdentity, SCHEMA_METHOD }) {
  // Outside Terraform it refuses to serve.
  await program()
    .parseAsync(['terraform-provider'], { from: 'user' })
    .catch(() => {});
  const provider = createProvider();
  const call = { report() {} };
  const config = { metadata: [{ name: 'a' }], spec: [{ container: [{ name: 'a', image: 'a' }] }] };
  await provider.configure({ host: 'https://localhost' }, call);
  provider.dataSources.kubernetes_pod.validate(config, call);
  provider.resources.kubernetes_pod.validate(config, call);
  await provider.resources.kubernetes_pod.plan({ config }, call);
  newIdentity();

  const folder = mkdtempSync(`${tmpdir()}/lxpod-`);
  const { server } = await listen(methodsOf(provider), { socket: `${folder}/sock` });
  const client = new Client(`unix:${folder}/sock`, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const bytes = (message) => message;
  const ask = (method) => promisify(client.makeUnaryRequest.bind(client))(method, bytes, bytes, Buffer.alloc(0));
  writeFileSync('dist/terraform-provider.schema', await ask(SCHEMA_METHOD));
  await ask('/tfplugin6.Provider/ValidateProviderConfig');
  client.close();
  server.close();
  rmSync(folder, { recursive: true });
}
