export const CLASSES = {
  PriorityClass: '/apis/scheduling.k8s.io/v1/priorityclasses',
  RuntimeClass: '/apis/node.k8s.io/v1/runtimeclasses',
};

export const priorityClass = (name, value, more) => ({
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  metadata: { name },
  value,
  ...more,
});

export const runtimeClass = (name, more) => ({
  apiVersion: 'node.k8s.io/v1',
  kind: 'RuntimeClass',
  metadata: { name },
  handler: 'lxpod',
  ...more,
});

export async function createClasses(client, ...classes) {
  for (const body of classes) await client.json({ method: 'POST', path: CLASSES[body.kind], body });
}
