// Draws labels, named ports and NetworkPolicies. Their vocabulary is small, so that selectors and ports often match.
import { isIPv6 } from 'node:net';
import { randomFor } from '../../../support/random.ts';

export const NAMESPACES = ['red', 'green', 'blue'];
export const PROTOCOLS = ['TCP', 'UDP', 'SCTP'];
/** Every party listens on these, in each protocol. */
export const PORTS = [80, 81, 90];
export const LABEL_KEYS = ['app', 'example.com/tier'];

const VALUES = ['a', 'b', ''];
const PORT_NAMES = ['web', 'admin'];

export function createDrawer(seed, name) {
  const { below, pick } = randomFor(seed, name);
  const oneIn = (count) => below(count) === 0;
  const many = (min, max, draw) => Array.from({ length: min + below(max - min + 1) }, (_, at) => draw(at));
  /** Absent, empty, or with up to `max` items. */
  const list = (max, draw) => (oneIn(5) ? pick([undefined, []]) : many(1, max, draw));

  const labels = () => Object.fromEntries(LABEL_KEYS.filter(() => !oneIn(4)).map((key) => [key, pick(VALUES)]));
  const namedPorts = () =>
    PORT_NAMES.filter(() => !oneIn(5)).map((name, at) => ({
      name,
      protocol: pick(['TCP', ...PROTOCOLS]),
      containerPort: pick(at === 0 ? PORTS.slice(0, -1) : PORTS.slice(-1)),
    }));

  function expression(key = pick(LABEL_KEYS), values = VALUES) {
    const operator = pick(['In', 'NotIn', 'Exists', 'DoesNotExist']);
    return { key, operator, values: operator.endsWith('In') ? many(1, 2, () => pick(values)) : undefined };
  }

  function selector() {
    const matchLabels = { [pick(LABEL_KEYS)]: pick(VALUES) };
    const matchExpressions = many(1, 2, () => expression());
    const empty = pick([{}, { matchLabels: {}, matchExpressions: [] }]);
    return pick([empty, empty, { matchLabels }, { matchExpressions }, { matchLabels, matchExpressions }]);
  }

  function namespaceSelector() {
    const byName = expression('kubernetes.io/metadata.name', [...NAMESPACES, 'kube-system']);
    return oneIn(3) ? { matchExpressions: [byName] } : selector();
  }

  /** The block and its exceptions lie around the given addresses, with edges that fall between neighbours. */
  function ipBlock(addresses) {
    const address = pick(addresses);
    const width = isIPv6(address) ? 128 : 32;
    const hostBits = pick([0, 1, 2, 3, 16, width, width]);
    const cidr = toCidr(address, hostBits);
    const inside = addresses.filter((other) => toCidr(other, hostBits) === cidr);
    const exception = () => toCidr(pick(inside), below(Math.min(hostBits, 3)));
    return { cidr, except: hostBits > 0 ? list(3, exception) : undefined };
  }

  function peer(addresses) {
    return pick([
      () => ({ podSelector: selector() }),
      () => ({ namespaceSelector: namespaceSelector() }),
      () => ({ namespaceSelector: namespaceSelector(), podSelector: selector() }),
      () => ({ ipBlock: ipBlock(addresses) }),
    ])();
  }

  function port() {
    const first = pick([1, 53, 79, 80, 81, 82, 90]);
    const range = { port: first, endPort: pick([53, 80, 81, 89, 90, 65_535].filter((last) => last >= first)) };
    const named = { port: pick([...PORT_NAMES, ...PORT_NAMES, 'dns']) };
    return {
      protocol: pick([undefined, 'UDP', ...PROTOCOLS]),
      ...pick([{}, { port: pick([53, ...PORTS]) }, range, named]),
    };
  }

  function policySpec(addresses) {
    const rules = (key) => list(3, () => ({ [key]: list(2, () => peer(addresses)), ports: list(3, port) }));
    const policyTypes = pick([undefined, [], ['Ingress'], ['Egress'], ['Ingress', 'Egress']]);
    return { podSelector: selector(), policyTypes, ingress: rules('from'), egress: rules('to') };
  }

  return { oneIn, labels, namedPorts, policySpec };
}

/** The block around an address that has this many host bits. */
function toCidr(address, hostBits) {
  const [separator, radix, size, count] = isIPv6(address) ? [':', 16, 16, 8] : ['.', 10, 8, 4];
  const zeros = ':0'.repeat(count - address.split(separator).filter(Boolean).length);
  const groups = address.replace('::', `${zeros}:`).split(separator);
  const masked = groups.map((group, at) => {
    const cleared = Math.min(size, Math.max(0, hostBits - size * (count - 1 - at)));
    return ((parseInt(group, radix) >> cleared) << cleared).toString(radix);
  });
  return `${masked.join(separator)}/${Math.max(0, size * count - hostBits)}`;
}
