// What the Pods of the PodSpec table need around them.
import { once } from 'node:events';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { run, scratchFolder } from '../e2e/support/host.js';
import { object } from './cluster.js';

/** The test host's registry behind a password, and the Secret that holds it. */
export async function privateRegistry() {
  const [key, cert] = ['key', 'crt'].map((ending) => readFileSync(`${process.env.LAB}/registry.${ending}`));
  const auth = btoa('me:pass:word');
  const server = createServer({ key, cert }, ({ method, url: path, headers }, response) => {
    if (headers.authorization !== `Basic ${auth}`)
      response.writeHead(401, { 'WWW-Authenticate': 'Basic realm="test"' }).end();
    else {
      request({ host: 'localhost', method, path, headers, ca: cert }, (answer) => {
        answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      }).end();
    }
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const host = `localhost:${server.address().port}`;
  const stringData = { '.dockerconfigjson': JSON.stringify({ auths: { [host]: { auth } } }) };
  return {
    image: `${host}/library/busybox`,
    secret: object('Secret', 'registry', { type: 'kubernetes.io/dockerconfigjson', stringData }),
  };
}

/** A loop device that starts with the words "raw disk", and a claim on it. Loop devices outlive the test host. */
export function blockVolume(name) {
  const file = `${scratchFolder()}/disk`;
  writeFileSync(file, 'raw disk');
  truncateSync(file, 2 ** 20);
  const device = run('losetup', '--find', '--show', file).trim();
  const common = { volumeMode: 'Block', accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const anyNode = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'Exists' }] };
  const place = { local: { path: device }, nodeAffinity: { required: { nodeSelectorTerms: [anyNode] } } };
  return {
    volume: object('PersistentVolume', name, {
      spec: { ...common, ...place, capacity: { storage: '1Mi' }, claimRef: { namespace: 'default', name } },
    }),
    claim: object('PersistentVolumeClaim', name, {
      spec: { ...common, volumeName: name, resources: { requests: { storage: '1Mi' } } },
    }),
    detach() {
      // Kubelet puts a loop device of its own on top, which is left if the Pod didn't end.
      const above = run('losetup', '--noheadings', '--output', 'NAME', '--associated', device).split('\n');
      run('losetup', '--detach', ...above.filter(Boolean), device);
    },
  };
}
