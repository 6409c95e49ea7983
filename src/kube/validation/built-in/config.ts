import { getOwn, isObject, tryParseJson } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { configKey } from '../../machinery/formats.ts';
import type { ConfigMap, Secret } from '../../types/core.ts';
import { firstDifference, validateImmutable } from './immutable.ts';

const MAX_BYTES = 1024 * 1024;

/** Validates the keys of a map, and returns the total size of its values. */
function validateData(data: Field<Record<string, string> | undefined>, encoding: 'utf8' | 'base64'): number {
  let bytes = 0;
  for (const entry of data.entries()) {
    entry.with(entry.key).match(configKey);
    bytes += Buffer.byteLength(entry.value, encoding);
  }
  return bytes;
}

export function validateConfigMap(map: Field<ConfigMap>): void {
  const bytes = validateData(map.at('data'), 'utf8') + validateData(map.at('binaryData'), 'base64');
  if (bytes > MAX_BYTES) map.at('data', '[]').tooLong(MAX_BYTES);
  if (!map.value.binaryData) return;
  for (const entry of map.at('data').entries()) {
    if (getOwn(map.value.binaryData, entry.key) !== undefined)
      entry.with(entry.key).invalid('duplicate of key present in binaryData');
  }
}

export function validateSecret(secret: Field<Secret>): void {
  const data = secret.at('data');
  if (validateData(data, 'base64') > MAX_BYTES) data.tooLong(MAX_BYTES);
  const { type = '' } = secret.value;
  const why = `for a Secret of type ${type}`;
  const missingEntries = (...keys: string[]): Field[] =>
    keys.map((key) => data.entry(key)).filter(({ value }) => value === undefined);
  switch (type) {
    case 'kubernetes.io/service-account-token':
      secret.at('metadata').at('annotations').entry('kubernetes.io/service-account.name').require(why);
      break;
    case 'kubernetes.io/dockercfg':
    case 'kubernetes.io/dockerconfigjson': {
      const config = data.entry(`.${type.slice('kubernetes.io/'.length)}`);
      if (config.value === undefined) config.required(why);
      else if (!isJsonObject(config.value)) config.with('<secret contents redacted>').invalid('must be a JSON object');
      break;
    }
    case 'kubernetes.io/basic-auth': {
      const missing = missingEntries('username', 'password');
      if (missing.length === 2) for (const entry of missing) entry.required(`one of the two is needed ${why}`);
      break;
    }
    case 'kubernetes.io/ssh-auth':
      data.entry('ssh-privatekey').require(why);
      break;
    case 'kubernetes.io/tls':
      for (const entry of missingEntries('tls.crt', 'tls.key')) entry.required(why);
  }
}

function isJsonObject(base64: string): boolean {
  const value = tryParseJson(Buffer.from(base64, 'base64').toString());
  return value === null || isObject(value);
}

export function validateDataUpdate(object: Field<ConfigMap & Secret>, old: ConfigMap & Secret): void {
  validateImmutable(object.at('type'), old.type);
  if (!old.immutable) return;
  for (const key of ['immutable', 'data', 'binaryData'] as const) {
    if (firstDifference(object.value[key], old[key]))
      object.at(key).forbidden('field is immutable when `immutable` is set');
  }
}
