// The formats of names and addresses. The upstream counterpart is apimachinery's util/validation.
import { parseCidr, parseIpAddress } from '../../base/ip.ts';
import type { Format } from './field.ts';

export function regexFormat(pattern: RegExp, message: string, maxLength = Infinity): Format {
  return (text) => {
    if (text.length > maxLength) return `must be no more than ${maxLength} characters`;
    return pattern.test(text) ? undefined : message;
  };
}

const LABEL = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
const SUBDOMAIN = `${LABEL}(?:\\.${LABEL})*`;
const NAME = '[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?';
const NAME_RULE = `must consist of letters, digits, '-', '_' or '.', and start and end with a letter or digit`;
const anchored = (source: string): RegExp => new RegExp(`^(?:${source})$`);

export const dnsLabel = regexFormat(
  anchored(LABEL),
  `a lowercase RFC 1123 label must consist of lower case letters, digits or '-', and start and end with a letter or digit`,
  63,
);

export const dns1035Label = regexFormat(
  anchored(`(?=[a-z])${LABEL}`),
  `a DNS-1035 label must consist of lower case letters, digits or '-', start with a letter, and end with a letter or digit`,
  63,
);

export const dnsSubdomain = regexFormat(
  anchored(SUBDOMAIN),
  `a lowercase RFC 1123 subdomain must consist of lower case letters, digits, '-' or '.', and start and end with a letter or digit`,
  253,
);

export const wildcardDomain = regexFormat(
  anchored(`\\*\\.${SUBDOMAIN}`),
  `a wildcard must be '*.' and then a DNS name`,
  253,
);

export const labelValue = regexFormat(anchored(`|${NAME}`), `a label's value ${NAME_RULE}, or be empty`, 63);

const namePart = regexFormat(anchored(NAME), NAME_RULE, 63);

/** The format of a label key, for example: a name with an optional DNS subdomain and slash before it. */
export const qualifiedName: Format = (text) => {
  const slash = text.indexOf('/');
  const inPrefix = slash < 0 ? undefined : dnsSubdomain(text.slice(0, slash));
  if (inPrefix) return `prefix part: ${inPrefix}`;
  const inName = namePart(text.slice(slash + 1));
  return inName && `name part ${inName}`;
};

export const domainPrefixedPath: Format = (text) => {
  const [, domain = ''] = /^([^/]+)\/[-\w/.~%!$&'()*+,;=:]+$/.exec(text) ?? [];
  return dnsSubdomain(domain) && 'must be a domain-prefixed path, such as "example.com/name"';
};

/** The format of an object name that only has to be usable in a URL path. */
export const pathSegmentName = regexFormat(/^(?!\.\.?$)[^/%]*$/, `may not be '.' or '..', or contain '/' or '%'`);

export const configKey = regexFormat(
  /^(?!\.$|\.\.)[-\w.]+$/,
  `a valid config key must consist of letters, digits, '-', '_' or '.', and may not be '.' or start with '..'`,
  253,
);

export const envName = regexFormat(/^[ -<>-~]+$/, `must consist of printable ASCII characters other than '='`);

export const portName = regexFormat(
  /^(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*$/,
  `must consist of lower case letters, digits and single inner '-', with at least one letter`,
  15,
);

export const noBacksteps: Format = (path) => (path.split('/').includes('..') ? `must not contain '..'` : undefined);

/** The format of a relative path that stays inside its directory. */
export const descendingPath: Format = (path) => (path.startsWith('/') ? 'must be a relative path' : noBacksteps(path));

export const ipAddress: Format = (text) =>
  parseIpAddress(text) ? undefined : 'must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff';

export const cidr: Format = (text) =>
  parseCidr(text) ? undefined : 'must be a valid CIDR value, such as 10.9.8.0/24 or 2001:db8::/64';

export function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined);
}

export function isDate(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);
}

/** Whether the text is an RFC 3339 timestamp. */
export function isDateTime(text: string): boolean {
  const time = /^T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/;
  return isDate(text.slice(0, 10)) && time.test(text.slice(10));
}
