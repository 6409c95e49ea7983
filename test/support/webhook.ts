// A webhook server in the test's own process, and builders for the configurations that point to it.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { issueCertificate } from '../../src/base/x509.ts';

export const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

/** The server's certificate is valid for its address, and for the Service `hook` in the namespace `default`. */
export async function startWebhook(address = '127.0.0.1') {
  const authority = issueCertificate({ subject: 'CN=webhooks', usage: 'authority' });
  const names = { dnsNames: ['hook.default.svc'], ipAddresses: [address] };
  const pair = issueCertificate({ subject: 'CN=hook', usage: 'server', issuer: authority, ...names });
  const handlers = [];
  const respond = async (request, response) => {
    const handler = handlers[Number(/\d+/.exec(request.url))];
    const body = await handler(await json(request), response, request);
    if (body !== undefined) response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  };
  const server = createServer(pair, (request, response) => void respond(request, response));
  await once(server.listen(0, address), 'listening');
  const { port } = server.address();
  const caBundle = btoa(authority.cert);
  return {
    server,
    port,
    /** Returns a `clientConfig` for a function from a review to the response's body. It may write the response itself. */
    serve: (handler) => ({ url: `https://${address}:${port}/${handlers.push(handler) - 1}`, caBundle }),
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** Turns a function from an AdmissionRequest to some fields of an AdmissionResponse into a handler. It allows by default. */
export const answering =
  (respond) =>
  async ({ request, ...type }) => ({
    ...type,
    response: { uid: request.uid, allowed: true, ...(await respond(request)) },
  });

export const patching = (...operations) => ({ patchType: 'JSONPatch', patch: btoa(JSON.stringify(operations)) });

export const rulesFor = (resources, more) => [
  { apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: resources.split(' '), ...more },
];

/** `type` is `Mutating` or `Validating`. By default, a webhook matches ConfigMaps. */
export const configuration = (type, name, ...webhooks) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: `${type}WebhookConfiguration`,
  metadata: { name },
  webhooks: webhooks.map((webhook, index) => ({
    name: `${name}-${index}.example.com`,
    rules: rulesFor('configmaps'),
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...webhook,
  })),
});

export const pathOf = ({ kind }) => `${ADMISSION}/${kind.toLowerCase()}s`;
