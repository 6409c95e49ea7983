// The requests that a webhook can't block. Without them, a broken webhook could be neither removed nor started again.
import { selectsPod } from '../../../kube/machinery/pod.ts';
import { ADMISSION_REGISTRATION_GROUP, type Webhook } from '../../../kube/types/admission.ts';
import type { TokenRequest } from '../../../kube/types/auth.ts';
import type { Pod, Service } from '../../../kube/types/core.ts';
import { controllerOf, type KubeObject } from '../../../kube/types/meta.ts';
import { ENDPOINT_SLICES_RESOURCE } from '../../../kube/types/object-key.ts';
import type { AdmissionRequest } from '../../registry/admission.ts';
import type { Store } from '../../storage/store.ts';
import { isEssentialWrite } from '../policy/plugins.ts';

/**
 * Whether no webhook sees the request. As in Kubernetes, that holds for webhook configurations and admission policies.
 * The daemon's updates of its Node are added, because the kubelet starts no Pod until it has made them.
 */
export function isExempt(request: AdmissionRequest): boolean {
  const { kind } = request;
  if (kind.group === ADMISSION_REGISTRATION_GROUP) return true;
  return isEssentialWrite(request) || (isByDaemon(request) && kind.name === 'nodes');
}

/**
 * Whether the request goes on if the webhook can't be called, whatever its `failurePolicy`. These are the daemon's writes
 * that bring a Pod which has been admitted into its Service: any Pod that has run before, as after a reboot, and the
 * webhook's own, as after a restore. The creation of a Pod is never among them, or a tenant could evade the webhook by
 * copying its Pods' labels and waiting for a reboot.
 */
export function isNeededForRestart(request: AdmissionRequest, { clientConfig }: Webhook, store: Store): boolean {
  const { kind, subresource, namespace, object, old } = request;
  if (!isByDaemon(request)) return false;
  const find = (resource: string, name = ''): KubeObject => store.get({ resource, namespace, name })?.object ?? {};
  const isOwn = (pod: Pod): boolean =>
    clientConfig.service?.namespace === namespace && selectsPod(find('services', clientConfig.service.name), pod);
  if (kind.name === 'pods')
    return subresource === 'status' || (subresource === 'binding' && isOwn(find('pods', request.name)));
  if (kind.name === 'serviceaccounts' && subresource === 'token') {
    const pod = find('pods', (object as TokenRequest).spec.boundObjectRef?.name);
    return hasRun(pod) || isOwn(pod);
  }
  if (kind.name !== ENDPOINT_SLICES_RESOURCE && kind.name !== 'endpoints') return false;
  // The addresses of a Service without a selector are a user's choice.
  const service: Service = find('services', controllerOf(object ?? old ?? {})?.name);
  return Object.keys(service.spec?.selector ?? {}).length > 0;
}

function isByDaemon({ user, isByPolicy }: AdmissionRequest): boolean {
  return Boolean(user.isDaemon) && !isByPolicy;
}

/** A container starts only once all of its Pod's volumes are set up, so such a Pod has had each of its tokens. */
function hasRun({ status }: Pod): boolean {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return containers.some(({ containerID }) => containerID);
}
