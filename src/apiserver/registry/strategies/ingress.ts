// A controller that runs as a Pod gives these their effect.
import type * as k8s from '@kubernetes/client-node';
import type { Wire } from '../../../kube/types/meta.ts';
import type { Ingress } from '../../../kube/types/networking.ts';
import type { Store } from '../../storage/store.ts';
import type { AdmissionPlugin } from '../admission-plugin.ts';
import { AGE, NAME, NONE, type Strategy } from './strategy.ts';

type IngressClass = Wire<k8s.V1IngressClass>;

const CLASSES = 'ingressclasses.networking.k8s.io';
const IS_DEFAULT = 'ingressclass.kubernetes.io/is-default-class';
const OLD_CLASS = 'kubernetes.io/ingress.class';
const MAX_HOSTS = 3;

export const INGRESS: Strategy<Ingress> = {
  hasGeneration: true,
  columns: [
    NAME,
    { name: 'Class', cell: ({ spec }) => spec?.ingressClassName ?? NONE },
    { name: 'Hosts', cell: hostsOf },
    { name: 'Address', cell: addressesOf },
    { name: 'Ports', cell: ({ spec }) => (spec?.tls ? '80, 443' : '80') },
    AGE,
  ],
};

export const INGRESS_CLASS: Strategy<IngressClass> = {
  hasGeneration: true,
  columns: [
    NAME,
    { name: 'Controller', cell: ({ spec }) => spec?.controller ?? '' },
    { name: 'Parameters', cell: parametersOf },
    AGE,
  ],
};

/** Gives a new Ingress that names no class the default one, and warns of one that no controller may ever serve. */
export function defaultIngressClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object = {}, warn }) {
      if (operation !== 'CREATE' || kind.group !== 'networking.k8s.io' || kind.kind !== 'Ingress') return undefined;
      const { metadata, spec }: Ingress = object;
      const classes = store.list(CLASSES).map((entry) => entry.object.metadata ?? {});
      if (classes.length === 0)
        warn('there is no IngressClass: an Ingress has no effect until a controller is installed');
      if (spec?.ingressClassName !== undefined || metadata?.annotations?.[OLD_CLASS] !== undefined) return object;
      const [newest] = classes
        .filter(({ annotations }) => annotations?.[IS_DEFAULT] === 'true')
        .sort((a, b) => Date.parse(b.creationTimestamp ?? '') - Date.parse(a.creationTimestamp ?? ''));
      return newest ? { ...object, spec: { ...spec, ingressClassName: newest.name } } : object;
    },
  };
}

function hostsOf({ spec }: Ingress): string {
  const hosts = spec?.rules?.flatMap(({ host }) => host || []) ?? [];
  const rest = hosts.length > MAX_HOSTS ? ` + ${hosts.length - MAX_HOSTS} more...` : '';
  return hosts.slice(0, MAX_HOSTS).join(',') + rest || '*';
}

function addressesOf({ status }: Ingress): string {
  const addresses = status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return [...new Set(addresses)].sort().join(',');
}

function parametersOf({ spec }: IngressClass): string {
  const { kind, apiGroup, name } = spec?.parameters ?? {};
  return kind ? `${kind}${apiGroup ? `.${apiGroup}` : ''}/${name}` : NONE;
}
