// A Deployment adopts only ReplicaSets. Without theirs, Pods of an earlier template would run on beside the new ones for
// good, on the same claims.
import { controllerOf, isDeleted } from '../../kube/types/object-meta.ts';
import { REPLICA_SETS, type ReplicaSet, TEMPLATE_HASH } from '../../kube/types/workloads.ts';
import { hasEnded, type StoredPod } from '../../node/kubelet/spec.ts';

/** The ReplicaSets of Deployments that control these Pods, as far as the Pods show them, with the UIDs that they had. */
export function replicaSetsOf(pods: readonly StoredPod[]): ReplicaSet[] {
  const families = new Map<string, { name: string; first: StoredPod; all: StoredPod[] }>();
  for (const pod of pods.filter((each) => !isDeleted(each) && !hasEnded(each.status))) {
    const owner = controllerOf(pod);
    if (owner?.kind !== REPLICA_SETS.kind || !pod.metadata.labels?.[TEMPLATE_HASH]) continue;
    const family = families.get(owner.uid) ?? { name: owner.name, first: pod, all: [] };
    family.all.push(pod);
    families.set(owner.uid, family);
  }
  return [...families].map(([uid, { name, first, all }]) => {
    const { namespace, annotations } = first.metadata;
    const shared = Object.entries(first.metadata.labels ?? {}).filter(([key, value]) =>
      all.every(({ metadata }) => metadata.labels?.[key] === value),
    );
    const labels = Object.fromEntries(shared);
    const spec = { ...first.spec, nodeName: undefined, ephemeralContainers: undefined };
    return {
      apiVersion: REPLICA_SETS.apiVersion,
      kind: REPLICA_SETS.kind,
      metadata: { name, namespace, uid, generation: 1, labels },
      spec: {
        replicas: all.length,
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations }, spec },
      },
      status: { replicas: all.length },
    };
  });
}
