import { LxpodError } from '../../base/errors.ts';
import { parseQuantity, quantityValue } from '../../kube/manifest/quantity.ts';
import type { Attachment, NetworkConfig } from './types.ts';

/** Kubernetes has no annotation for the burst, and other runtimes pass this. */
const BURST_BITS = 2 ** 32 - 1;

/**
 * What a plugin may ask for by name under `capabilities`. One that this Pod has no use for is undefined. Leaving a
 * network is `lenient`, since an annotation that kept the Pod out must not keep it in.
 */
export function capabilityArgs(attachment: Attachment, { lenient }: { lenient: boolean }): Record<string, unknown> {
  const { annotations } = attachment;
  const portMappings = attachment.ports
    .filter(({ hostPort }) => hostPort > 0)
    .map(({ hostPort, containerPort, protocol, hostIp }) => ({ hostPort, containerPort, protocol, hostIP: hostIp }));

  const limits = ['ingress', 'egress'].flatMap((direction): [string, number][] => {
    const key = `kubernetes.io/${direction}-bandwidth`;
    const text = annotations[key];
    if (text === undefined) return [];
    const rate = parseQuantity(text) ? quantityValue(text) : 0;
    if (rate >= 1e3 && rate <= 1e15) {
      return [
        [`${direction}Rate`, rate],
        [`${direction}Burst`, BURST_BITS],
      ];
    }
    if (lenient) return [];
    throw new LxpodError('invalid', `the annotation ${key} must be from 1k to 1P, and is ${JSON.stringify(text)}`);
  });

  return {
    portMappings: portMappings.length > 0 ? portMappings : undefined,
    bandwidth: limits.length > 0 ? Object.fromEntries(limits) : undefined,
    'io.kubernetes.cri.pod-annotations': annotations,
  };
}

/**
 * What to detach with when a Pod's record is lost. The plugins find what they hold by the sandbox's ID, but look for it
 * only if the Pod has asked for something of theirs.
 */
export function placeholderAttachment(network: NetworkConfig, sandboxId: string): Attachment {
  return {
    network,
    sandboxId,
    pod: { name: '', namespace: '', uid: '' },
    annotations: { 'kubernetes.io/egress-bandwidth': '1M' },
    ports: [{ protocol: 'tcp', containerPort: 1, hostPort: 1 }],
  };
}
