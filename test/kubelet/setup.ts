// The registry, image and block device that the Pods of the PodSpec table need.
import { once } from 'node:events';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { machine } from 'node:os';
import { CLIENT, run, scratchDirectory } from '../e2e/support/host.ts';
import { programs } from '../support/oci.ts';
import { busyboxProgram } from '../support/prerequisites.ts';
import { file, directory, symlink, tar } from '../support/tar.ts';
import { object } from './cluster.ts';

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

/** Creates the system image local/small. It unpacks instantly, whereas Debian takes seconds for each container. */
export function importSmallImage() {
  const busybox = busyboxProgram();
  const applets = run(busybox, '--list')
    .split('\n')
    .filter((name) => name && name !== 'busybox');
  const root = [
    ...['', 'dev', 'etc', 'proc', 'sys', 'var'].map((path) => directory(path)),
    directory('tmp', { mode: 0o1777 }),
    ...programs({ 'bin/busybox': busybox }),
    ...applets.map((name) => symlink(`bin/${name}`, 'busybox')),
  ];
  const metadata = file('metadata.yaml', `architecture: ${machine()}\ncreation_date: 1\n`);
  const archive = `${scratchDirectory()}/small.tar`;
  writeFileSync(archive, tar([metadata, ...root.map((entry) => ({ ...entry, path: `rootfs/${entry.path}` }))]));
  run(CLIENT, 'image', 'import', archive, '--alias', 'small');
}

/** A loop device that starts with the words "raw disk", and a claim on it. Loop devices outlive the test host. */
export function blockVolume(name) {
  const disk = `${scratchDirectory()}/disk`;
  writeFileSync(disk, 'raw disk');
  truncateSync(disk, 2 ** 20);
  const device = run('losetup', '--find', '--show', disk).trim();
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
      // Kubelet stacks its own loop device on top, which remains if the Pod didn't terminate.
      const above = run('losetup', '--noheadings', '--output', 'NAME', '--associated', device).split('\n');
      run('losetup', '--detach', ...above.filter(Boolean), device);
    },
  };
}
