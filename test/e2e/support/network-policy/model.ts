// A model of NetworkPolicy, written from Kubernetes' documentation. It shares no code with lxpod.
//
// A party to a connection is `{ address }`. A Pod also has `namespace`, `labels`, `namespaceLabels` and its containers'
// `ports`, and the node has `isNode`. Policies are as a user writes them, without defaults.
import { BlockList, isIPv6 } from 'node:net';

/** Whether a new connection is allowed. `port` is the one that the destination listens on, after any translation. */
export function allows(policies, connection) {
  const { from, to } = connection;
  // A Pod can't block access to itself, and can always be reached from its node.
  if (from.address === to.address || from.isNode) return true;
  return passes(policies, 'Egress', connection) && passes(policies, 'Ingress', connection);
}

/** The policies that isolate a Pod for `Ingress` or for `Egress`. */
export function isolating(policies, type, pod) {
  return policies.filter(
    ({ metadata, spec }) =>
      metadata.namespace === pod.namespace && typesOf(spec).includes(type) && matches(spec.podSelector, pod.labels),
  );
}

function passes(policies, type, connection) {
  const [subject, other] = type === 'Egress' ? [connection.from, connection.to] : [connection.to, connection.from];
  const applicable = isolating(policies, type, subject);
  const admits = ({ metadata, spec }) =>
    (spec[type.toLowerCase()] ?? []).some(
      (rule) =>
        anyOrAll(rule.from ?? rule.to, (peer) => isPeer(peer, metadata.namespace, other)) &&
        anyOrAll(rule.ports, (port) => isPort(port, connection)),
    );
  return applicable.length === 0 || applicable.some(admits);
}

/** With no types, a policy affects ingress, and also egress if it has egress rules. */
function typesOf({ policyTypes, egress }) {
  if (policyTypes?.length) return policyTypes;
  return egress?.length ? ['Ingress', 'Egress'] : ['Ingress'];
}

/** A list that is empty or missing matches everything. */
const anyOrAll = (list, test) => !list?.length || list.some(test);

function isPeer({ ipBlock, podSelector, namespaceSelector }, policyNamespace, party) {
  if (ipBlock) return isIn(ipBlock.cidr, party) && !ipBlock.except?.some((cidr) => isIn(cidr, party));
  if (!party.namespace) return false;
  const isNamespace = namespaceSelector
    ? matches(namespaceSelector, { ...party.namespaceLabels, 'kubernetes.io/metadata.name': party.namespace })
    : party.namespace === policyNamespace;
  return isNamespace && matches(podSelector, party.labels);
}

function isIn(cidr, { address }) {
  const [network, prefix] = cidr.split('/');
  if (isIPv6(network) !== isIPv6(address)) return false;
  const [block, family] = [new BlockList(), isIPv6(address) ? 'ipv6' : 'ipv4'];
  block.addSubnet(network, Number(prefix), family);
  return block.check(address, family);
}

function isPort({ protocol = 'TCP', port, endPort = port }, connection) {
  if (protocol !== connection.protocol) return false;
  if (typeof port !== 'string') return port === undefined || (port <= connection.port && connection.port <= endPort);
  return (connection.to.ports ?? []).some(
    (own) => own.name === port && own.protocol === protocol && own.containerPort === connection.port,
  );
}

function matches({ matchLabels = {}, matchExpressions = [] } = {}, labels = {}) {
  const holds = ({ key, operator, values }) =>
    ({
      In: () => values.includes(labels[key]),
      NotIn: () => !values.includes(labels[key]),
      Exists: () => key in labels,
      DoesNotExist: () => !(key in labels),
    })[operator]();
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(holds);
}
