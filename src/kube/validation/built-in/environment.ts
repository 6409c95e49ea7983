import type { Field } from '../../machinery/field.ts';
import { configKey, descendingPath, dnsLabel, dnsSubdomain, envName, qualifiedName } from '../../machinery/formats.ts';
import type { Container } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { asPrefix } from './metadata.ts';

type ValueSource = Part<Part<Container, 'env'>, 'valueFrom'>;

const POD_IDENTITY = ['metadata.name', 'metadata.namespace', 'metadata.uid'];
const ADDRESSES = ['status.hostIP', 'status.hostIPs', 'status.podIP', 'status.podIPs'];
const ENV_FIELDS = [...POD_IDENTITY, 'spec.nodeName', 'spec.serviceAccountName', ...ADDRESSES];
export const VOLUME_FIELDS = ['metadata.annotations', 'metadata.labels', ...POD_IDENTITY];

const RESOURCES = ['limits', 'requests'].flatMap((kind) =>
  ['cpu', 'ephemeral-storage', 'memory'].map((name) => `${kind}.${name}`),
);
const SIZE_DIVISORS = ['1', '1k', '1M', '1G', '1T', '1P', '1E', '1Ki', '1Mi', '1Gi', '1Ti', '1Pi', '1Ei'];

export function validateEnvironment(container: Field<Container>): void {
  for (const variable of container.list('env')) {
    variable.at('name').requireMatch(envName);
    const source = variable.get('valueFrom');
    if (!source) continue;
    validateValueSource(source);
    const count = Object.keys(source.value).length;
    if (count === 0) source.invalid('must specify one of fieldRef, resourceFieldRef, configMapKeyRef or secretKeyRef');
    else if (variable.value.value) source.invalid('may not be specified when `value` is not empty');
    else if (count > 1) source.invalid('may not have more than one field specified at a time');
  }
  for (const source of container.list('envFrom')) {
    source.get('prefix')?.match(envName);
    const references = [source.get('configMapRef'), source.get('secretRef')].filter((each) => each !== undefined);
    for (const reference of references) reference.at('name').requireMatch(asPrefix(dnsSubdomain));
    if (references.length !== 1) source.renamed('').invalid('must specify exactly one of configMapRef and secretRef');
  }
}

function validateValueSource(source: Field<ValueSource>): void {
  source.when('fieldRef', (reference) => validateFieldReference(reference, ENV_FIELDS));
  source.when('resourceFieldRef', validateResourceReference);
  for (const reference of [source.get('configMapKeyRef'), source.get('secretKeyRef')]) {
    reference?.at('name').or('').match(dnsSubdomain);
    reference?.at('key').requireMatch(configKey);
  }
  source.when('fileKeyRef', (reference) => {
    reference.at('key').requireMatch(envName);
    reference.at('volumeName').requireMatch(dnsLabel);
    reference.at('path').requireMatch(descendingPath);
  });
}

export function validateFieldReference(reference: Field<Part<ValueSource, 'fieldRef'>>, supported: string[]): void {
  const path = reference.at('fieldPath');
  if (!path.require()) return;
  if (reference.value.apiVersion !== 'v1') return path.invalid('the apiVersion of a Pod is v1');
  const [, map, key] = /^metadata\.(labels|annotations)\['(.*)'\]$/s.exec(path.value) ?? [];
  if (key !== undefined) reference.with(map === 'labels' ? key : key.toLowerCase()).match(qualifiedName);
  // `spec.host` is a legacy name for `spec.nodeName`.
  else if (path.value !== 'spec.host' || supported !== ENV_FIELDS) path.oneOf(supported);
}

export function validateResourceReference(reference: Field<Part<ValueSource, 'resourceFieldRef'>>): void {
  const resource = reference.at('resource');
  if (!/^(?:limits|requests)\.hugepages-/.test(resource.value) && !resource.requireOneOf(RESOURCES)) return;
  const divisors = resource.value.endsWith('.cpu') ? ['1m', '1'] : SIZE_DIVISORS;
  const divisor = reference.get('divisor');
  if (divisor && !divisors.includes(divisor.value)) divisor.invalid(`must be one of ${divisors.join(', ')}`);
}
