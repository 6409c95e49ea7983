import type { ApiServiceSpec } from '../../kube/types/apiregistration.ts';
import { METRICS_GROUP } from '../../kube/types/metrics.ts';

/** Kubernetes' order of its own groups. A client takes the first group that has a kind of the name that a user typed. */
const GROUP_PRIORITIES = new Map(
  Object.entries({
    '': 18_000,
    apps: 17_800,
    'events.k8s.io': 17_750,
    'authentication.k8s.io': 17_700,
    'authorization.k8s.io': 17_600,
    autoscaling: 17_500,
    batch: 17_400,
    'certificates.k8s.io': 17_300,
    'networking.k8s.io': 17_200,
    policy: 17_100,
    'rbac.authorization.k8s.io': 17_000,
    'storage.k8s.io': 16_800,
    'admissionregistration.k8s.io': 16_700,
    'apiextensions.k8s.io': 16_700,
    'scheduling.k8s.io': 16_600,
    'coordination.k8s.io': 16_500,
    'node.k8s.io': 16_300,
    'discovery.k8s.io': 16_200,
    'resource.k8s.io': 16_200,
    'flowcontrol.apiserver.k8s.io': 16_100,
    'apiregistration.k8s.io': 18_000,
  }),
);

/** The spec of the APIService for a group version that the daemon serves itself. */
export function localSpec(group: string, version: string): ApiServiceSpec {
  const builtIn = GROUP_PRIORITIES.get(group);
  // The metrics have metrics-server's own values, so that its server-side apply meets no conflict.
  const groupPriorityMinimum = builtIn ?? (group === METRICS_GROUP ? 100 : 1000);
  return { group: group || undefined, version, groupPriorityMinimum, versionPriority: builtIn ? 15 : 100 };
}
