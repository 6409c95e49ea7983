import { getOwn } from '../../../base/json.ts';
import type { Field, Format } from '../../machinery/field.ts';
import { dnsLabel, qualifiedName } from '../../machinery/formats.ts';
import { isPodLevelResource, sumContainerResources } from '../../machinery/pod.ts';
import { compareQuantities, parseQuantity, quantityMillis, quantityValue } from '../../machinery/quantity.ts';
import type { PodSpec, ResourceList, ResourceRequirements } from '../../types/core.ts';

const isHugePages = (name: string): boolean => name.startsWith('hugepages-');
const isNative = (name: string): boolean => !name.includes('/') || name.includes('kubernetes.io/');
export const isExtendedResource = (name: string): boolean =>
  !isNative(name) && !name.startsWith('requests.') && !qualifiedName(`requests.${name}`);

export const canOvercommit = (name: string): boolean => isNative(name) && !isHugePages(name);

const COUNTED =
  /^(?:pods|resourcequotas|services(?:\.nodeports|\.loadbalancers)?|replicationcontrollers|secrets|configmaps|persistentvolumeclaims)$/;
const MEASURED =
  /^(?:(?:requests\.|limits\.)?(?:cpu|memory|ephemeral-storage)|(?:requests\.)?(?:storage|hugepages-.*))$/;

/** The format of any resource name in a quota or a limit range. */
export const resourceName: Format = (name) =>
  qualifiedName(name) ??
  (name.includes('/') || COUNTED.test(name) || MEASURED.test(name)
    ? undefined
    : 'must be a standard resource type or fully qualified');

export const containerResourceName: Format = (name) => {
  if (isPodLevelResource(name) || name === 'ephemeral-storage') return qualifiedName(name);
  if (!name.includes('/')) return 'must be cpu, memory, ephemeral-storage, hugepages-SIZE or fully qualified';
  return (
    qualifiedName(name) ?? (isNative(name) || isExtendedResource(name) ? undefined : 'is not an extended resource name')
  );
};

/** Validates an entry of a ResourceList. Decoding made it canonical, so only a negative one starts with '-'. */
export function validateQuantity(amount: Field<string>): void {
  if (amount.value.startsWith('-')) amount.invalid('must be greater than or equal to 0');
  const whole = isExtendedResource(amount.key) || COUNTED.test(amount.key);
  if (whole && quantityMillis(amount.value) % 1000 !== 0) amount.invalid('must be an integer');
}

export function validatePositiveQuantity(amount: Field<string>): void {
  if (amount.value.startsWith('-') || amount.value === '0') amount.invalid('must be greater than zero');
}

function validateRequirements(
  resources: Field<ResourceRequirements>,
  validateName: (name: Field<string>) => unknown,
): void {
  const { limits, requests } = resources.value;
  if (!limits && !requests) return;
  const amounts = [...resources.at('limits').entries(), ...resources.at('requests').entries()];
  for (const amount of amounts) {
    validateName(amount.with(amount.key));
    validateQuantity(amount);
    if (isHugePages(amount.key) && !isWholePages(amount)) amount.invalid(`must be a multiple of the page's size`);
  }
  for (const request of resources.at('requests').entries('')) {
    const name = request.key;
    const limit = getOwn(limits, name);
    if (limit === undefined) {
      if (!canOvercommit(name)) resources.at('limits').required(`${name} can't be overcommitted, so it needs a limit`);
      continue;
    }
    const order = compareQuantities(request.value, limit);
    if (order !== 0 && !canOvercommit(name)) request.invalid(`must be equal to ${name} limit of ${limit}`);
    else if (order > 0) request.invalid(`must be less than or equal to ${name} limit of ${limit}`);
  }
  if (amounts.some(({ key }) => isHugePages(key)) && !amounts.some(({ key }) => key === 'cpu' || key === 'memory')) {
    resources.forbidden('huge pages require cpu or memory');
  }
}

function isWholePages({ key, value }: Field<string>): boolean {
  const size = key.slice('hugepages-'.length);
  if ((parseQuantity(size)?.nanos ?? 0n) <= 0n || quantityMillis(size) % 1000 !== 0) return false;
  return quantityValue(value) % quantityValue(size) === 0;
}

export function validateContainerResources(resources: Field<ResourceRequirements>, pod: PodSpec): void {
  validateRequirements(resources, (name) => name.match(containerResourceName));
  validateClaimReferences(resources, pod);
}

function validateClaimReferences(resources: Field<ResourceRequirements>, pod: PodSpec): void {
  const claims = resources.list('claims');
  for (const [index, claim] of claims.entries()) {
    const { name, request } = claim.value;
    if (!claim.with(name).require()) continue;
    // A resource claim may be named once as a whole, or once for each of its requests.
    const overlaps = ({ value }: typeof claim): boolean =>
      value.name === name && (!value.request || !request || value.request === request);
    if (claims.slice(0, index).some(overlaps)) claim.with(name).duplicate();
    claim.get('request')?.match(dnsLabel);
    if (!pod.resourceClaims?.some((each) => each.name === name)) claim.with(name).notFound('spec.resourceClaims');
  }
}

/** The API server validates a Pod's overhead as limits, and its errors use that name. */
export function validateOverhead(overhead: Field<ResourceList>): void {
  validateRequirements(overhead.with({ limits: overhead.value }), (name) => name.match(containerResourceName));
}

export function validatePodResources(spec: Field<PodSpec>): void {
  const resources = spec.get('resources');
  if (!resources) return;
  if (spec.value.os?.name === 'windows') return resources.forbidden('may not be set for a windows pod');
  resources.get('claims')?.forbidden('claims cannot be set for the Pod as a whole');
  validateClaimReferences(resources, spec.value);
  validateRequirements(resources, (name) => {
    if (name.match(resourceName) && !isPodLevelResource(name.value)) name.oneOf(['cpu', 'hugepages-', 'memory']);
  });
  for (const which of ['requests', 'limits'] as const) {
    const totals = sumContainerResources(spec.value, which);
    for (const amount of resources.at(which).entries()) {
      const total = which === 'requests' || isHugePages(amount.key) ? getOwn(totals, amount.key) : undefined;
      if (total && compareQuantities(total, amount.value) > 0) {
        amount.invalid(`must be greater than or equal to aggregate container ${which} of ${total}`);
      }
    }
  }
  for (const container of spec.at('containers', '.resources.containers').items()) {
    for (const limit of container.at('resources', '').at('limits', '').entries()) {
      const max = getOwn(resources.value.limits, limit.key);
      if (max && compareQuantities(limit.value, max) > 0) {
        limit.with(limit.value, '.limits').invalid(`must be less than or equal to pod limits of ${max}`);
      }
    }
  }
}
