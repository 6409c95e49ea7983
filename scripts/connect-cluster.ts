import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';

/** A function that sends a method, a path and a body to the API server of kubectl's current context. */
export async function connect() {
  const config = new KubeConfig();
  config.loadFromDefault();
  const options = {};
  await config.applyToHTTPSOptions(options);
  options.agent = new Agent({ ...options.agent?.options, keepAlive: true });
  options.headers = { ...options.headers, 'content-type': 'application/json' };
  const exchange = async (method, path, body) => {
    const response = await new Promise((resolve, reject) => {
      request(config.getCurrentCluster().server + path, { ...options, method }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    return { code: response.statusCode, headers: response.headers, body: JSON.parse(await text(response)) };
  };
  // Some objects make the server panic and hang up. They have no result, but a server that is gone ends the run.
  return (...call) => exchange(...call).catch(() => exchange('GET', '/version').then(() => ({ code: 500, body: {} })));
}
