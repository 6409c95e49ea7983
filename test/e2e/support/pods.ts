// Pods for end-to-end tests.

export const BUSYBOX = 'busybox:1.36';
/** Waits for a signal. The shell runs its trap at once, as it does not during a `sleep` in the foreground. */
export const IDLE = 'while :; do sleep 60 & wait; done';

export function shell(script, more = {}) {
  return { name: 'main', image: BUSYBOX, command: ['sh', '-c', script], ...more };
}

/** `containers` is one container or several. The Pod doesn't restart them, unless `spec` says so. */
export function pod(name, containers, spec = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name },
    spec: { restartPolicy: 'Never', containers: [containers].flat(), ...spec },
  };
}

export function configMap(name, data) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data };
}

export function secret(name, stringData) {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData };
}

export const mounts = (...names) => ({ volumeMounts: names.map((name) => ({ name, mountPath: `/${name}` })) });

/** Runs `work` on each item, `width` at a time. */
export async function inParallel(items, width, work) {
  const queue = [...items];
  const worker = async () => {
    while (queue.length > 0) await work(queue.shift());
  };
  await Promise.all(Array.from({ length: width }, worker));
}
