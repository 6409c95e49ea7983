// A controller that runs as a Pod gives these their effect.
import type * as k8s from '@kubernetes/client-node';
import type { Wire } from '../../../kube/types/meta.ts';
import type { Ingress } from '../../../kube/types/networking.ts';
import { AGE, NAME, NONE, type Strategy } from './strategy.ts';

type IngressClass = Wire<k8s.V1IngressClass>;

const MAX_HOSTS = 3;

export const INGRESS: Strategy<Ingress> = {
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
  columns: [
    NAME,
    { name: 'Controller', cell: ({ spec }) => spec?.controller ?? '' },
    { name: 'Parameters', cell: parametersOf },
    AGE,
  ],
};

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
