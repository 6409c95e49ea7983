// Finds the Pod and the container that `logs`, `exec`, `attach`, `cp` and `port-forward` act on.
import { LxpodError } from '../../../base/errors.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import { type Container, type Pod, PODS } from '../../../kube/types/core.ts';
import { findTrueCondition, isDeleted, type KubeObject } from '../../../kube/types/meta.ts';
import { printNotice } from '../messages.ts';
import type { Connection } from './connect.ts';

/** Fetches `NAME` or `TYPE/NAME`, and its Pod. For a workload or a Service, that is the healthiest that it selects. */
export async function findAttachablePod(
  api: Connection,
  reference: string,
  namespace: string,
): Promise<{ pod: Pod; named: KubeObject }> {
  const [, word, name = reference] = /^([^/]+)\/(.*)$/s.exec(reference) ?? [];
  const [type = PODS] = word ? await api.discovery.resolve(word) : [];
  const named = await api.client.resource<KubeObject>(type, namespace).get(name);
  if (type.kind === 'Pod') return { pod: named as Pod, named };
  const labelSelector = formatLabelSelector(getPodSelector(named));
  if (!labelSelector) throw new LxpodError('invalid', `${reference} has no selector that leads to a Pod`);
  const { items } = await api.client.resource(PODS, namespace).list({ labelSelector });
  const [pod] = items.sort((a, b) => scorePod(b) - scorePod(a));
  if (!pod) throw new LxpodError('not-found', `${reference} has no Pod`);
  return { pod, named };
}

/** The container that `-c` names, or else the one in the Pod's default-container annotation, or else the first. */
export function findContainerName(pod: Pod, flags: { container?: string; quiet?: boolean }): string {
  const names = containerNames(pod);
  if (flags.container) {
    if (names.includes(flags.container)) return flags.container;
    const message = `container ${flags.container} is not valid for pod ${pod.metadata?.name}`;
    throw new LxpodError('not-found', message, { hint: `It has: ${names.join(', ')}` });
  }
  const preferred = pod.metadata?.annotations?.['kubectl.kubernetes.io/default-container'];
  if (preferred && names.includes(preferred)) return preferred;
  const { containers = [], initContainers = [], ephemeralContainers = [] } = pod.spec ?? {};
  const first = containers[0]?.name ?? '';
  if (names.length > 1 && !flags.quiet) {
    const all = [
      ...containers.map(({ name }) => name),
      ...ephemeralContainers.map(({ name }) => `${name} (ephem)`),
      ...initContainers.map(({ name }) => `${name} (init)`),
    ];
    printNotice(`Defaulted container "${first}" out of: ${all.join(', ')}`);
  }
  return first;
}

export function containerNames(pod: Pod): string[] {
  return containersOf(pod).map(({ name }) => name);
}

export function containersOf({ spec }: Pod): Container[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? []), ...(spec?.ephemeralContainers ?? [])];
}

/** Prefers a Pod that is not being deleted, then one that is running, then one that is ready. */
function scorePod(pod: Pod): number {
  const isReady = findTrueCondition(pod, 'Ready') !== undefined;
  return 4 * Number(!isDeleted(pod)) + 2 * Number(pod.status?.phase === 'Running') + Number(isReady);
}
