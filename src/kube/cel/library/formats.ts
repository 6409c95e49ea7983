import { getOwn } from '../../../base/json.ts';
import type { Format } from '../../machinery/field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, labelValue, qualifiedName } from '../../machinery/formats.ts';
import { STRING_FORMATS } from '../../machinery/schema/string-formats.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { NONE, Optional, toOptional, type Value, Wrapped } from '../types/values.ts';
import { parseUrl } from './urls.ts';

const TYPE = 'kubernetes.NamedFormat';

/** The format of a `generateName` prefix, which may end in a dash. */
const prefix =
  (format: Format): Format =>
  (text) =>
    format(text.replace(/(?<=.)-$/, 'a'));
const openApi =
  (name: string): Format =>
  (text) =>
    STRING_FORMATS[name]?.(text) ? undefined : `must be of type ${name}`;

const NAMED: Record<string, Format> = {
  dns1123Label: dnsLabel,
  dns1123Subdomain: dnsSubdomain,
  dns1035Label,
  dns1123LabelPrefix: prefix(dnsLabel),
  dns1123SubdomainPrefix: prefix(dnsSubdomain),
  dns1035LabelPrefix: prefix(dns1035Label),
  qualifiedName,
  labelValue,
  uri: (text) => (parseUrl(text) ? undefined : 'invalid URI for request'),
  uuid: openApi('uuid'),
  byte: openApi('byte'),
  date: openApi('date'),
  datetime: openApi('datetime'),
};

function named(name: string): Value | undefined {
  const format = getOwn(NAMED, name);
  return format && new Wrapped(TYPE, format, name);
}

export const FORMATS: Library = {
  ...Object.fromEntries(Object.keys(NAMED).map((name) => [`format.${name}()`, () => named(name) ?? null])),
  'format.named(string)': (name: string) => toOptional(named(name)),
  [`${TYPE}#validate(string)`]: ({ value: format }: Wrapped<Format>, text: string) => {
    const problem = format(text);
    return problem === undefined ? NONE : new Optional([problem]);
  },
};
