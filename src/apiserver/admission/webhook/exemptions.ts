// The requests that a webhook can't block. Without them, a broken webhook could be neither removed nor started again.
import { ADMISSION_REGISTRATION_GROUP } from '../../../kube/types/admission.ts';
import type { TokenRequest } from '../../../kube/types/auth.ts';
import type { Pod, Service } from '../../../kube/types/core.ts';
import { controllerOf } from '../../../kube/types/meta.ts';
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
 * Whether the request goes on if a webhook can't be called, whatever its `failurePolicy`. These are the daemon's writes
 * that bring a Pod back into its Service after a reboot. None of them lets in anything that a user has chosen and that
 * wasn't admitted before: a new Pod, its binding and its first token still wait for the webhook.
 */
export function isNeededForRestart(request: AdmissionRequest, store: Store): boolean {
  const { kind, subresource, namespace, object, old } = request;
  if (!isByDaemon(request)) return false;
  if (kind.name === 'pods') return subresource === 'status';
  if (kind.name === 'serviceaccounts' && subresource === 'token') {
    const name = (object as TokenRequest).spec.boundObjectRef?.name ?? '';
    return hasRun(store.get({ resource: 'pods', namespace, name })?.object);
  }
  if (kind.name !== ENDPOINT_SLICES_RESOURCE && kind.name !== 'endpoints') return false;
  // The addresses of a Service without a selector are a user's choice.
  const name = controllerOf(object ?? old ?? {})?.name ?? '';
  const service: Service | undefined = store.get({ resource: 'services', namespace, name })?.object;
  return Object.keys(service?.spec?.selector ?? {}).length > 0;
}

function isByDaemon({ user, isByPolicy }: AdmissionRequest): boolean {
  return Boolean(user.isDaemon) && !isByPolicy;
}

/** A container starts only once all of its Pod's volumes are set up, so such a Pod has had each of its tokens. */
function hasRun({ status }: Pod = {}): boolean {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return containers.some(({ containerID }) => containerID);
}
