import type { Service, ServicePort } from '../../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady } from '../../../kube/types/discovery.ts';
import { field, optional, pairs, type Row } from './layout.ts';
import { labelsAndAnnotations, nameAndNamespace } from './object.ts';

export function describeService(service: Service, slices: readonly EndpointSlice[]): Row[] {
  const { spec = {}, status } = service;
  return [
    ...nameAndNamespace(service),
    ...labelsAndAnnotations(service),
    ...field('Selector', pairs(spec.selector).join(',') || undefined),
    ...field('Type', spec.type),
    ...optional('IP Family Policy', spec.ipFamilyPolicy),
    ...field('IP Families', spec.ipFamilies?.join(',')),
    ...field('IP', spec.clusterIP, ''),
    ...field('IPs', spec.clusterIPs?.join(',')),
    ...optional('External IPs', spec.externalIPs?.join(',')),
    ...optional('Desired LoadBalancer IP', spec.loadBalancerIP),
    ...optional('External Name', spec.externalName),
    ...optional(
      'LoadBalancer Ingress',
      status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname).join(', '),
    ),
    ...(spec.ports ?? []).flatMap((port) => describePort(port, slices)),
    ...field('Session Affinity', spec.sessionAffinity),
    ...optional('External Traffic Policy', spec.externalTrafficPolicy),
    ...optional('Internal Traffic Policy', spec.internalTrafficPolicy),
    ...optional('LoadBalancer Source Ranges', spec.loadBalancerSourceRanges?.join(',')),
  ];
}

function describePort(
  { name = '', port, protocol, targetPort, nodePort }: ServicePort,
  slices: readonly EndpointSlice[],
): Row[] {
  const targets = slices.flatMap(({ ports, endpoints = [] }) => {
    const number = ports?.find((each) => (each.name ?? '') === name)?.port;
    return number ? endpoints.filter(isEndpointReady).map(({ addresses }) => `${addresses?.[0]}:${number}`) : [];
  });
  const named = (number: number): string => `${name || '<unset>'}  ${number}/${protocol}`;
  return [
    ...field('Port', named(port)),
    ...field('TargetPort', `${targetPort}/${protocol}`),
    ...optional('NodePort', nodePort && named(nodePort)),
    ...field('Endpoints', targets.join(','), ''),
  ];
}
