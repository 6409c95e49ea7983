import { isIPv6 } from 'node:net';
import { parseCidr, parseIpAddress } from '../../../base/ip.ts';
import { dnsLabel, dnsSubdomain, isBase64, isDate, isDateTime } from '../formats.ts';

const matching =
  (pattern: RegExp) =>
  (text: string): boolean =>
    pattern.test(text);

const uuid = (version: string, variant = '[\\da-f]'): ((text: string) => boolean) =>
  matching(new RegExp(`^[\\da-f]{8}-?[\\da-f]{4}-?${version}[\\da-f]{3}-?${variant}[\\da-f]{3}-?[\\da-f]{12}$`, 'i'));

const UNITS = 'ns|us|\u00b5s|ms|s|m|h|hr|d|w|wk|(?:nano|micro|milli|sec|min|hour|day|week)[a-z]*';
const HOST_LABEL = '[\\p{L}\\p{S}\\d](?:[\\p{L}\\p{S}\\d-]{0,61}[\\p{L}\\p{S}\\d])?';

/** The string formats of CRD schemas, by name without dashes. As in the API server, unknown formats are ignored. */
export const STRING_FORMATS: Readonly<Record<string, (text: string) => boolean>> = {
  byte: (text) => text !== '' && isBase64(text),
  date: isDate,
  datetime: (text) => isDateTime(text.toUpperCase()),
  duration: matching(new RegExp(`^[+-]?0$|\\d\\s*(?:${UNITS})(?![a-z])`, 'i')),
  ipv4: (text) => text.includes('.') && parseIpAddress(text) !== undefined,
  ipv6: (text) => isIPv6(text) && !text.includes('%'),
  cidr: (text) => parseCidr(text) !== undefined,
  mac: matching(
    /^(?:[\da-f]{2}([:-])(?:[\da-f]{2}\1){4}(?:(?:[\da-f]{2}\1){2}|(?:[\da-f]{2}\1){14})?[\da-f]{2}|[\da-f]{4}(?:\.[\da-f]{4}){2,3})$/i,
  ),
  hostname: matching(new RegExp(`^(?=.{1,255}$)(?:${HOST_LABEL}|(?:${HOST_LABEL}\\.)+\\p{L}{2,63})$`, 'u')),
  uri: matching(/^(?:\/|\*$|[a-z][a-z\d+.-]*:)/i),
  email: matching(/^(?:[^<>@]*<[^\s<>@]+@[^\s<>@]+>|[^\s<>@]+@[^\s<>@]+)$/),
  uuid: uuid('[\\da-f]'),
  uuid3: uuid('3'),
  uuid4: uuid('4', '[89ab]'),
  uuid5: uuid('5', '[89ab]'),
  bsonobjectid: matching(/^[\da-f]{24}$/i),
  hexcolor: matching(/^#?(?:[\da-f]{3}){1,2}$/i),
  k8sshortname: (text) => !dnsLabel(text),
  k8slongname: (text) => !dnsSubdomain(text),
};
