// Takes a release of the example chart through its life cycle, on the server that a kubeconfig names.
import { expect } from 'vitest';
import { output, soon } from './cluster.ts';

const CHART = `${import.meta.dirname}/../../examples/guestbook`;
const KINDS =
  'deployment,service,configmap,secret,serviceaccount,role,rolebinding,pvc,ingress,job,greeting,replicaset,pod';

/** Removes what each server chooses for itself: addresses, times, keys, generated names and its controllers' marks. */
function comparable({ kind, metadata, status, ...content }) {
  const { name, labels, annotations = {}, finalizers, generation, managedFields = [] } = metadata;
  if (kind === 'Pod') return { kind, name: metadata.generateName ? 'generated' : name, phase: status.phase };
  if (kind === 'ReplicaSet')
    return { kind, name: annotations['deployment.kubernetes.io/revision'], replicas: content.spec.replicas };
  const managers = managedFields
    .filter(({ manager }) => /^(helm|kubectl)/.test(manager))
    .map(({ manager, operation, fieldsV1 }) => [`${manager} ${operation}`, fieldsV1]);
  const data = kind === 'Secret' || name === 'kube-root-ca.crt' ? Object.keys(content.data).sort() : content.data;
  const kept = {
    ...content,
    kind,
    name,
    labels,
    annotations,
    finalizers,
    generation,
    data,
    managers: Object.fromEntries(managers),
  };
  const isChosen = (key) =>
    /^(clusterIPs?|volumeName|createdAt|modifiedAt|kubernetes.io\/description|(pv|volume)\..*io\/.*)$/.test(key);
  return JSON.parse(JSON.stringify(kept, (key, value) => (isChosen(key) ? undefined : value)));
}

/** Checks each step, and returns the objects that exist after it. */
export async function helmSteps(kubeconfig) {
  const [helm, kubectl] = ['helm', 'kubectl'].map(
    (program) => (line) =>
      output(program, [
        '--kubeconfig',
        kubeconfig,
        '--namespace=book',
        ...line.split(' ').map((word) => (word === 'CHART' ? CHART : word)),
      ]),
  );
  const get = async (what) => JSON.parse(await kubectl(`get ${what} -o json --show-managed-fields`));
  const objects = () =>
    soon(async () => {
      const { items } = await get(KINDS);
      const isLeaving = ({ metadata }) => metadata.deletionTimestamp ?? metadata.labels?.['job-name'];
      expect(items.filter(isLeaving)).toEqual([]);
      const id = ({ kind, name }) => `${kind} ${name}`;
      return items.map(comparable).sort((a, b) => id(a).localeCompare(id(b)));
    });
  const shows = (page) =>
    soon(async () => expect(await kubectl('exec deployment/book -c web -- wget -qO- 127.0.0.1:8080')).toBe(page));
  const left = {};

  await helm('install book CHART --create-namespace --wait --set podLabels.tier=front');
  const { data: certificate } = await get('secret/book');
  await helm('test book');
  await shows('Welcome\nrevision 1');
  left.install = [comparable(await get('namespace/book')), ...(await objects())];

  await kubectl('label deployment/book team=blue');
  await kubectl('patch greeting/book --type=merge -p {"spec":{"text":"Edited"}}');
  await expect(helm('upgrade book CHART --reuse-values')).rejects.toThrow('conflict with "kubectl-patch"');
  await helm('upgrade book CHART --wait --force-conflicts --reset-values --set greeting=Hello');
  const { metadata, spec } = await get('deployment/book');
  expect([metadata.labels.team, spec.template.metadata.labels.tier]).toEqual(['blue', undefined]);
  expect((await get('secret/book')).data).toEqual(certificate);
  left.upgrade = await objects();
  await shows('Hello\nrevision 1\nrevision 3');

  await helm('rollback book 1 --wait');
  left.rollback = await objects();
  await shows('Welcome\nrevision 1\nrevision 3');

  await helm('uninstall book --wait');
  left.uninstall = await soon(async () => {
    const rest = await objects();
    return !rest.some(({ kind, name }) => kind === 'ReplicaSet' || name === 'generated') && rest;
  });
  return left;
}
