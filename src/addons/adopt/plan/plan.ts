// Decides what an instance becomes: a Deployment of one Pod, claims, and a profile. It has no side effects.
//
// A StatefulSet would call the machine NAME-0, and would not replace a Pod that an edit has broken.
import type { Deployment } from '../../../kube/types/apps.ts';
import { rootPvcName } from '../../../kube/types/kept-roots.ts';
import { PROFILES_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Devices, Settings } from '../../../runtime/engine/instance-api.ts';
import { ALLOW_KEY, CONTAINERS_KEY } from '../../../runtime/engine/keys.ts';
import { convertCards } from './cards.ts';
import { convertDisks, mountRoot } from './disks.ts';
import { type DataClaim, Draft, type Omission, toLabel } from './draft.ts';
import { convertIdentity } from './identity.ts';
import { convertLimits } from './limits.ts';
import { convertLxe } from './lxe.ts';
import type { Original } from './original.ts';
import { convertPorts } from './ports.ts';
import { convertEnvironment, convertRest, convertSecurity } from './settings.ts';

const NAME_LABEL = 'app.kubernetes.io/name';
/** Kubernetes cuts the start of a generated name to this length. */
const MAX_POD_PREFIX_LENGTH = 58;

export interface Plan {
  readonly name: string;
  readonly namespace: string;
  readonly deployment: Deployment;
  readonly root: {
    readonly claim: string;
    readonly container: string;
    readonly image: string;
    readonly metaData: string;
  };
  readonly claims: readonly DataClaim[];
  readonly profile?: { readonly name: string; readonly config: Settings; readonly devices: Devices };
  readonly macs: readonly string[];
  readonly omissions: readonly Omission[];
  readonly warnings: readonly string[];
}

/** By default, an instance of LXE's keeps the name and the namespace of its Pod. */
export function planAdoption(original: Original, wanted: { name?: string; namespace?: string } = {}): Plan {
  const { lxeSandbox, description } = original;
  const name = wanted.name ?? toLabel(lxeSandbox?.['user.metadata.name'] ?? original.name);
  const namespace = wanted.namespace ?? lxeSandbox?.['user.metadata.namespace'] ?? 'default';
  const container = toLabel((lxeSandbox && original.config['user.metadata.name']) || 'system');
  const [claim, image] = [rootPvcName(name, container), `local/${name}`];

  const draft = new Draft(original, name);
  convertLimits(draft);
  mountRoot(draft, claim);
  if (lxeSandbox) convertLxe(draft);
  const metaData = convertIdentity(draft);
  const macs = convertCards(draft);
  convertPorts(draft);
  convertDisks(draft);
  convertEnvironment(draft);
  convertSecurity(draft);
  convertRest(draft);

  const profile = toProfile(draft, namespace, container);
  // LXE's Pod may have used the usual label for its application.
  const labels = { [(draft.labels[NAME_LABEL] ?? name) === name ? NAME_LABEL : 'lxpod.io/machine']: name };
  const annotations = { ...(profile && { [PROFILES_ANNOTATION]: profile.name }), ...draft.annotations };
  const { volumes, ...spec } = draft.spec;
  const deployment = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: {
      name,
      namespace,
      labels,
      ...(description && { annotations: { 'kubernetes.io/description': description } }),
    },
    spec: {
      replicas: 1,
      strategy: { type: 'Recreate' },
      selector: { matchLabels: labels },
      template: {
        metadata: {
          labels: { ...draft.labels, ...labels },
          ...(Object.keys(annotations).length > 0 && { annotations }),
        },
        spec: {
          ...spec,
          automountServiceAccountToken: false,
          enableServiceLinks: false,
          containers: [{ name: container, image, ...draft.container }],
          volumes,
        },
      },
    },
  };
  const { claims, omissions, warnings } = draft;
  const root = { claim, container, image, metaData };
  return { name, namespace, deployment, root, claims, profile, macs, omissions, warnings };
}

function toProfile(
  { name, profile: { config, devices } }: Draft,
  namespace: string,
  container: string,
): Plan['profile'] {
  if (Object.keys({ ...config, ...devices }).length === 0) return undefined;
  const pods = `${name}-`.slice(0, MAX_POD_PREFIX_LENGTH);
  const access = { [ALLOW_KEY]: `${namespace}/${pods}*`, [CONTAINERS_KEY]: container };
  return { name: `lxpod.${namespace}.${name}`, config: { ...access, ...config }, devices };
}
