import {
  type Breach,
  CONFINED,
  type Control,
  findAddedCapabilities,
  findDisallowed,
  type PodView,
  securityContextFields,
} from './control.ts';

const VOLUME_TYPES = 'configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret'.split(
  ' ',
);

const linuxOnly =
  (find: Control['find']): Control['find'] =>
  (pod) =>
    pod.minor >= 25 && pod.spec.at('os', 'name').value === 'windows' ? [] : find(pod);

/**
 * Checks a setting that each container must have, either itself or from the Pod. Neither level may have a disallowed
 * value.
 */
function checkInherited(pod: PodView, keys: string[], allowed: unknown[]): Breach[] {
  const wrong = findDisallowed(securityContextFields(pod, ...keys), allowed);
  if (allowed.includes(pod.podContext.at(...keys).value)) return wrong;
  const unset = pod.contexts.map((context) => context.at(...keys)).filter(({ value }) => value === undefined);
  // As in Kubernetes, missing settings are reported only if no setting has a wrong value.
  return wrong.length > 0 ? wrong : unset.map((place) => ({ place, requiredValue: allowed.join(' or ') }));
}

function findUndroppedCapabilities({ contexts }: PodView): Breach[] {
  return contexts.flatMap((context) => {
    const place = context.at('capabilities', 'drop');
    const values = place.items().map(({ text }) => text);
    return values.includes('ALL') ? [] : [{ place, values, requiredValue: '["ALL"]' }];
  });
}

/** The controls that the restricted standard adds to the baseline. */
export const RESTRICTED: readonly Control[] = [
  {
    name: 'Privilege Escalation',
    reason: 'allowPrivilegeEscalation != false',
    since: 8,
    find: linuxOnly(({ contexts }) =>
      contexts
        .map((context) => context.at('allowPrivilegeEscalation'))
        .flatMap((place) => (place.value === false ? [] : [{ place, requiredValue: 'false' }])),
    ),
  },
  {
    name: 'Capabilities',
    reason: 'unrestricted capabilities',
    since: 22,
    find: linuxOnly((pod) => [...findUndroppedCapabilities(pod), ...findAddedCapabilities(pod, ['NET_BIND_SERVICE'])]),
  },
  {
    name: 'Volume Types',
    reason: 'restricted volume types',
    find: ({ spec }) =>
      spec
        .at('volumes')
        .items()
        .flatMap((volume) => volume.keys().map((type) => ({ type, place: volume.at(type) })))
        .flatMap(({ type, place }) => (type === 'name' || VOLUME_TYPES.includes(type) ? [] : [{ place }])),
  },
  {
    name: 'Running as Non-root',
    reason: 'runAsNonRoot != true',
    find: (pod) => checkInherited(pod, ['runAsNonRoot'], [true]),
  },
  {
    name: 'Running as Non-root user',
    reason: 'runAsUser=0',
    since: 23,
    find: (pod) => securityContextFields(pod, 'runAsUser').flatMap((place) => (place.value === 0 ? [{ place }] : [])),
  },
  {
    name: 'Seccomp',
    reason: 'seccompProfile',
    since: 19,
    find: linuxOnly((pod) => checkInherited(pod, ['seccompProfile', 'type'], CONFINED)),
  },
];
