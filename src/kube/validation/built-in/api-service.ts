// The rules of APIServices. An update checks the spec only if it changes, so that an APIService which an earlier release
// stored can still be deleted.
import { isDeepStrictEqual } from 'node:util';
import type { Field } from '../../machinery/field.ts';
import { dns1035Label, dnsSubdomain } from '../../machinery/formats.ts';
import { type ApiService, apiServiceName } from '../../types/apiregistration.ts';

export function validateApiService(object: Field<ApiService>, { creating }: { creating: boolean }): void {
  if (creating) return validateSpec(object);
  for (const condition of object.at('status').list('conditions'))
    condition.at('status').or('').oneOf(['True', 'False', 'Unknown']);
}

export function validateApiServiceUpdate(object: Field<ApiService>, old: ApiService): void {
  if (!isDeepStrictEqual(object.value.spec, old.spec)) validateSpec(object);
}

function validateSpec(object: Field<ApiService>): void {
  const spec = object.at('spec');
  const { group, version, service, caBundle, insecureSkipTLSVerify } = spec.value ?? {};
  const [name, requiredName] = [object.at('metadata').at('name'), apiServiceName({ group, version })];
  if (name.value !== requiredName) name.invalid(`must be \`spec.version+"."+spec.group\`: "${requiredName}"`);
  if (group) spec.at('group').match(dnsSubdomain);
  else if (version !== 'v1') spec.at('group').required('only v1 may have an empty group and it better be legacy kube');
  spec.at('version').or('').match(dns1035Label);
  for (const [key, max] of [
    ['groupPriorityMinimum', 20_000],
    ['versionPriority', 1000],
  ] as const) {
    const priority = spec.at(key).or(0);
    if (priority.value <= 0 || priority.value > max) priority.invalid(`must be positive and less than ${max}`);
  }

  const insecure = spec.at('insecureSkipTLSVerify');
  if (!service) {
    if (caBundle)
      spec
        .at('caBundle')
        .with(`${Buffer.byteLength(caBundle, 'base64')} bytes`)
        .invalid('local APIServices may not have a caBundle');
    if (insecureSkipTLSVerify) insecure.invalid('local APIServices may not have insecureSkipTLSVerify');
    return;
  }
  spec.at('service').at('namespace').require();
  spec.at('service').at('name').require();
  spec.at('service').at('port').between(1, 65_535);
  if (insecureSkipTLSVerify && caBundle) insecure.invalid('may not be true if caBundle is present');
}
