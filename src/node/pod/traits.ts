import type { Pod } from '../../kube/types/core.ts';
import type { PodTraits } from '../../runtime/firewall/types.ts';

/** Returns what NetworkPolicies see of a Pod: its labels, and the named ports of its containers and sidecars. */
export function getPodTraits({ metadata, spec }: Pod): PodTraits {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const namedPorts = [...(spec?.containers ?? []), ...sidecars]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ name, protocol = 'TCP', containerPort }) => (name ? [{ name, protocol, port: containerPort }] : []));
  return { labels: metadata?.labels ?? {}, namedPorts };
}
