// The daemon's timings under the names that kube-apiserver and kubelet give them, which ready-made dashboards query.
// Each function counts until the one that it returns is called.
import { Counter, Histogram, type Registry } from 'prom-client';
import { subscribeToTiming } from '../../base/timings.ts';
import { LOCAL_SCOPE } from '../../node/kubelet/host/pod-files.ts';

/** The alerts on kube-apiserver's latency select the buckets of 1, 5 and 30 seconds. */
const BUCKETS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 30, 120];
const VERBS: Readonly<Record<string, string>> = { create: 'POST', update: 'PUT', deletecollection: 'DELETE' };

export function countApiRequests(registry: Registry): () => void {
  const labelNames = ['verb', 'group', 'resource'];
  const shared = { help: 'Requests to the API, until their answer begins', registers: [registry], labelNames };
  const total = new Counter({ ...shared, name: 'apiserver_request_total', labelNames: [...labelNames, 'code'] });
  const duration = new Histogram({ ...shared, name: 'apiserver_request_duration_seconds', buckets: BUCKETS });
  return subscribeToTiming('api', ({ verb, resource: name, code }, seconds) => {
    const [resource = '', ...group] = name === 'none' ? [] : name.split('.');
    const labels = { verb: VERBS[verb] ?? verb.toUpperCase(), group: group.join('.'), resource };
    total.inc({ ...labels, code });
    duration.observe(labels, seconds);
  });
}

/** Leaves out the Pods of a real kubelet, which counts them itself. */
export function countKubeletOperations(registry: Registry): () => void {
  const [name, registers] = ['kubelet_runtime_operations', [registry]];
  const shared = { help: 'Operations on sandboxes and containers', registers, labelNames: ['operation_type'] };
  const total = new Counter({ ...shared, name: `${name}_total` });
  const errors = new Counter({ ...shared, name: `${name}_errors_total`, help: 'Operations that failed' });
  const duration = new Histogram({ ...shared, name: `${name}_duration_seconds`, buckets: BUCKETS });
  const help = "The time from the making of a Pod's sandbox until its first container runs";
  const starts = new Histogram({ name: 'kubelet_pod_start_duration_seconds', help, registers, buckets: BUCKETS });
  const unsubscribes = [
    subscribeToTiming('podStart', ({ scope }, seconds) => scope === LOCAL_SCOPE && starts.observe(seconds)),
    subscribeToTiming('runtime', ({ scope, operation, result }, seconds) => {
      if (scope !== LOCAL_SCOPE) return;
      const labels = { operation_type: operation.replace('sandbox', 'podsandbox') };
      total.inc(labels);
      if (result !== 'ok') errors.inc(labels);
      duration.observe(labels, seconds);
    }),
  ];
  return () => unsubscribes.forEach((unsubscribe) => unsubscribe());
}
