// The policy fuzzer behind `lxpod policy fuzz`. For each kind that the policies match, an `Explorer` edits seed
// objects, the `Harness` runs the policies on them, and `Findings` collects the defects that show.
import { getOwn, stringifyJson } from '../../../base/json.ts';
import type { AddonKind } from '../../machinery/schema/catalog.ts';
import { resolveRef, type Resource } from '../../machinery/schema/schema.ts';
import { templatePath } from '../engine/autogen.ts';
import { objectName, type PolicySet } from '../engine/engine.ts';
import { createResolver, staticLookups } from '../engine/resolver.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import type { Standard } from '../pod-security/standard.ts';
import { buildCatalog, getMatchedTypes, getRules, RuleCoverage } from './coverage.ts';
import { Explorer, type Search } from './explorer.ts';
import { withRequiredFields } from './fields.ts';
import { type Finding, Findings } from './findings.ts';
import { Harness, validateObject } from './harness.ts';
import { defaultDictionary } from './known-values.ts';
import { wrapInController } from './pods.ts';
import { Random } from './random.ts';
import { Vocabulary } from './vocabulary.ts';

interface FuzzOptions {
  readonly addonKinds?: readonly AddonKind[];
  seed: number;
  /** The approximate number of objects to evaluate. */
  runs: number;
  against?: Standard | undefined;
  dictionary?: readonly string[] | undefined;
  /** Objects to start from. */
  samples?: readonly AnyObject[];
  /** Objects for rules to look up. CRDs here or among the samples describe custom kinds. */
  others?: readonly AnyObject[];
}

interface FuzzResult {
  findings: Finding[];
  /** What was left unexplored, and why. */
  notes: string[];
  runs: number;
}

const MIN_RUNS_PER_TYPE = 500;

export function fuzz(set: PolicySet, options: FuzzOptions): FuzzResult {
  const { against, samples = [], others = [], dictionary = defaultDictionary() } = options;
  const catalog = buildCatalog(others, samples, options.addonKinds);
  const now = Date.now();
  const resolver = createResolver({ ...staticLookups(others, catalog.all()), now: () => now });
  const harness = new Harness(set, resolver, catalog);
  const findings = new Findings(harness, against);
  const coverage = new RuleCoverage(set.policies, catalog.all());
  const random = new Random(options.seed);
  const vocabularies = new Map(
    set.policies.map((policy) => [policy, new Vocabulary(policy.source, getRelatedObjects(policy, set, others))]),
  );
  const constants = [...vocabularies.values()].flatMap((vocabulary) => vocabulary.constants);
  const standards = against !== undefined || [...vocabularies.values()].some((each) => each.mentions('podSecurity'));
  const notes: string[] = [];

  const typesByPolicy = new Map(
    set.policies.map((policy) => [
      policy,
      getRules(policy.source).flatMap((rule) => getMatchedTypes(rule, catalog.all())),
    ]),
  );
  const pod = against && catalog.find('v1', 'Pod');
  const types = new Set([...(pod ? [pod] : []), ...[...typesByPolicy.values()].flat()]);
  for (const sample of samples.filter(({ kind }) => kind !== 'CustomResourceDefinition')) {
    const type = catalog.find(sample.apiVersion ?? '', sample.kind ?? '');
    const [error] = type ? validateObject(sample, type) : [];
    const reason = type && types.has(type) ? error && `${error.field}: ${error.message}` : 'no policy is for its kind';
    if (reason) notes.push(`the sample ${objectName(sample)} was not used: ${reason}`);
  }
  for (const type of types) {
    const relevant = set.policies.filter((policy) => typesByPolicy.get(policy)?.includes(type));
    const namespaces = new Set([undefined, ...relevant.map(({ source }) => source.metadata?.namespace)]);
    const seeds = [
      ...[...namespaces].flatMap((namespace) => createSeeds(type, namespace)),
      ...samples.filter(({ apiVersion, kind }) => apiVersion === type.apiVersion && kind === type.kind),
    ];
    const search: Search = {
      harness,
      findings,
      random,
      standards,
      vocabularies: new Map([...vocabularies].filter(([policy]) => relevant.includes(policy))),
      tokens: [...dictionary, ...constants],
      onResult: (result, object) => coverage.record(result, object),
    };
    const start = seeds.find((seed) => harness.run(seed));
    if (start) coverage.beginType(type, start);
    const runs = Math.max(options.runs / types.size, Math.min(options.runs, MIN_RUNS_PER_TYPE));
    const { admitted, finished } = new Explorer(search, type).run(seeds, runs);
    if (!finished) coverage.markUnfinished(type);
    if (!admitted)
      notes.push(`no ${type.kind} was found that the policies admit, so holes can't show: give one with --sample`);
  }
  const unfired = coverage.report();
  return { findings: [...findings.all, ...unfired.findings], notes: [...notes, ...unfired.notes], runs: harness.runs };
}

/** Returns the objects whose constants a policy may compare against: its exceptions, bindings and parameters. */
function getRelatedObjects({ source }: Policy, { attachments }: PolicySet, others: readonly AnyObject[]): AnyObject[] {
  const name = stringifyJson(source.metadata?.name);
  const own = attachments.map((each) => each.source).filter(({ spec }) => stringifyJson(spec).includes(name));
  return [...own, ...others.filter(({ kind }) => kind !== 'CustomResourceDefinition')];
}

const PLAIN = { name: 'app', image: 'registry.example/app:1.0' };
const SECURE = {
  ...PLAIN,
  securityContext: {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    runAsNonRoot: true,
    seccompProfile: { type: 'RuntimeDefault' },
  },
};
const AMOUNTS = { cpu: '100m', memory: '128Mi' };
const HARDENED = {
  ...SECURE,
  securityContext: { ...SECURE.securityContext, readOnlyRootFilesystem: true, runAsUser: 1000, runAsGroup: 1000 },
  resources: { requests: AMOUNTS, limits: AMOUNTS },
  livenessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 10 },
  readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 5 },
};

const BACKEND = { service: { name: 'app', port: { number: 80 } } };
const STORAGE = { accessModes: ['ReadWriteOnce'] };
const RULES = { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] };
const BINDING = { roleRef: { kind: 'ClusterRole', name: 'view' }, subjects: [{ kind: 'User', name: 'x' }] };

/** Minimal bodies for the kinds that need more than their schema's required fields. */
const BODIES: Readonly<Record<string, object>> = {
  Service: { spec: { ports: [{ port: 80 }] } },
  Ingress: {
    spec: { rules: [{ host: 'host.example', http: { paths: [{ path: '/', pathType: 'Prefix', backend: BACKEND }] } }] },
  },
  PersistentVolumeClaim: { spec: { ...STORAGE, resources: { requests: { storage: '1Gi' } } } },
  PersistentVolume: { spec: { ...STORAGE, capacity: { storage: '1Gi' }, csi: { driver: 'x', volumeHandle: 'x' } } },
  HorizontalPodAutoscaler: {
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'app' } },
  },
  Role: RULES,
  ClusterRole: RULES,
  RoleBinding: BINDING,
  ClusterRoleBinding: BINDING,
};

/** Returns the objects that the search starts from, the simplest first. */
export function createSeeds({ apiVersion, kind, schema, namespaced }: Resource, namespace?: string): AnyObject[] {
  const metadata = { name: 'example', ...(namespaced && namespace && { namespace }) };
  if (!schema.$ref || !templatePath(kind)) {
    const body = (schema.$ref && getOwn(BODIES, kind)) || {};
    return [{ apiVersion, kind, metadata, ...withRequiredFields(body, resolveRef(schema), []) }];
  }
  // Seeds opt out of the token volume, which a policy that restricts volumes may deny. An edit can opt in again.
  return [PLAIN, SECURE, HARDENED]
    .map((container) => ({ containers: [container], automountServiceAccountToken: false }))
    .map((spec) => ({ apiVersion: 'v1', kind: 'Pod', metadata, spec }))
    .map((pod) => (kind === 'Pod' ? pod : wrapInController(kind, pod)));
}
