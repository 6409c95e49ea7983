// The data sources `kubernetes_pod` and `kubernetes_pods`.
import { LxpodError } from '../../base/errors.ts';
import { formatValue, getOwn } from '../../base/json.ts';
import { labelValue, qualifiedName } from '../../kube/machinery/formats.ts';
import { parseLabelSelector } from '../../kube/machinery/selector.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { ObjectMeta } from '../../kube/types/meta.ts';
import { idOf, podNameOf, type Session, withSession } from './client/session.ts';
import type { Settings } from './client/settings.ts';
import { expandPod, flatten } from './model/convert.ts';
import { type BlockMapping, blockSchema, computedType, DATA_SOURCE_MAPPINGS } from './model/mapping.ts';
import { withoutTokenVolume } from './model/normalize.ts';
import { attributeError, type CallContext, type DataSource, toDiagnostic } from './plugin/provider.ts';
import { type Attribute, type Block, conform, type Type } from './plugin/schema.ts';
import { stringAt, type Values } from './plugin/values.ts';

const [METADATA, SPEC, STATUS] = DATA_SOURCE_MAPPINGS as [BlockMapping, BlockMapping, BlockMapping];
const METADATA_PATH = ['metadata', 0];
const PAGE_SIZE = 500;

/** The computed attributes. The status fields sit beside `spec`, because HashiCorp's `status` holds the phase. */
function resultTypes(): Record<string, Type> {
  const types = [SPEC, ...STATUS.children].map((mapping) => [mapping.name, computedType(mapping)] as const);
  return { id: 'string', ...Object.fromEntries(types) };
}

function flattenResult(pod: Pod): Values {
  return {
    id: idOf(podNameOf(pod)),
    ...flatten([METADATA, SPEC], withoutTokenVolume(pod), 'data'),
    ...flatten(STATUS.children, pod.status ?? {}, 'data'),
  };
}

function podSchema(): Block {
  const results = Object.entries(resultTypes());
  return {
    description: 'One Pod, by its name or else by its labels.',
    attributes: Object.fromEntries(results.map(([name, type]) => [name, { type, mode: 'computed' }])),
    blocks: blockSchema([METADATA], { areRequired: true }).blocks,
  };
}

export function podDataSource(settings: () => Settings): DataSource {
  return {
    get schema() {
      return podSchema();
    },
    validate(config, call) {
      const { pod, unknown } = expandPod(config);
      if (pod.metadata?.name) return;
      validateLabels(pod.metadata, call);
      if (pod.metadata?.labels || unknown.length > 0) return;
      call.report(attributeError(METADATA_PATH, 'No Pod is named', 'Set name or labels.'));
    },
    read: withSession(settings, readOne),
  };
}

async function readOne(session: Session, config: Values): Promise<Values> {
  const warn = (summary: string, detail: string): void =>
    session.call.report({ severity: 'warning', summary, detail, path: METADATA_PATH });
  const { metadata = {} } = expandPod(config).pod;
  const { namespace, name } = podNameOf({ metadata });
  const pod = await (name ? session.find({ namespace, name }) : findByLabels(session, metadata));
  const what = name ? `named ${formatValue(name)}` : `with the labels ${selectorOf(metadata)}`;
  if (pod && !matches(pod, metadata)) {
    warn('The name alone counts', `The Pod ${what} was read, although its other metadata is not what is given here.`);
  }
  if (pod) return flattenResult(pod);
  const { address } = session.client.transport;
  warn('Pod not found', `The namespace ${namespace} at ${address} has no Pod ${what}. Its spec and status are null.`);
  const given = flatten([METADATA], { metadata: { ...metadata, namespace } }, 'data');
  return conform(podSchema(), { id: idOf({ namespace, name }), ...given });
}

function podsSchema(): Block {
  const option = (type: Type, description: string): Attribute => ({ type, mode: 'optional', description });
  const attributes = {
    namespace: option('string', 'The default is "default".'),
    labels: option(['map', 'string'], 'Labels that each Pod must have.'),
  };
  return {
    description: 'The Pods that match, in the order of their namespaces and names.',
    attributes: {
      all_namespaces: option('bool', 'Whether to look in every namespace.'),
      label_selector: option('string', 'As for `kubectl get -l`, such as "tier in (a,b),!canary".'),
      field_selector: option('string', 'Such as "status.phase=Running".'),
      pods: { type: ['list', ['object', { ...resultTypes(), metadata: computedType(METADATA) }]], mode: 'computed' },
    },
    blocks: { metadata: { count: 'at-most-one', attributes } },
  };
}

export function podsDataSource(settings: () => Settings): DataSource {
  return {
    get schema() {
      return podsSchema();
    },
    validate(config, call) {
      validateLabels(expandPod(config).pod.metadata, call);
      if (config.all_namespaces === true && stringAt(config, 'metadata', 0, 'namespace')) {
        const summary = 'all_namespaces and a namespace are both set';
        call.report(attributeError(['all_namespaces'], summary, 'Keep one of the two.'));
      }
      try {
        parseLabelSelector(stringAt(config, 'label_selector') ?? '');
      } catch (error) {
        call.report({ ...toDiagnostic(error), path: ['label_selector'] });
      }
    },
    read: withSession(settings, readMany),
  };
}

async function readMany(session: Session, config: Values): Promise<Values> {
  const query = expandPod(config).pod;
  const selectors = [selectorOf(query.metadata), stringAt(config, 'label_selector')?.trim()];
  const pods = await listPods(session, {
    namespace: config.all_namespaces ? undefined : podNameOf(query).namespace,
    labelSelector: selectors.filter(Boolean).join(),
    fieldSelector: stringAt(config, 'field_selector'),
  });
  return { ...config, pods: pods.map(flattenResult) };
}

/** Prefers a Pod that isn't terminating, because during a rollout the user means the new Pod. */
async function findByLabels(session: Session, metadata: ObjectMeta): Promise<Pod | undefined> {
  const labelSelector = selectorOf(metadata);
  const listed = await listPods(session, { namespace: podNameOf({ metadata }).namespace, labelSelector });
  const all = listed.filter((pod) => matches(pod, metadata));
  const notDeleted = all.filter((pod) => !pod.metadata?.deletionTimestamp);
  if (notDeleted.length <= 1) return notDeleted[0] ?? all[0];
  const names = notDeleted.slice(0, 5).map((pod) => pod.metadata?.name);
  throw new LxpodError('invalid', `${notDeleted.length} Pods have the labels ${labelSelector}`, {
    hint: `Among them: ${names.join(', ')}. Add a label, or use kubernetes_pods for a list.`,
  });
}

async function listPods(
  session: Session,
  { namespace, ...selection }: { namespace?: string; labelSelector: string; fieldSelector?: string },
): Promise<Pod[]> {
  const pods: Pod[] = [];
  let token: string | undefined;
  do {
    const options = { ...selection, limit: PAGE_SIZE, continue: token };
    const page = await session.request((signal) => session.pods(namespace).list({ ...options, signal }));
    pods.push(...page.items);
    token = page.metadata.continue;
  } while (token);
  const rank = ({ metadata }: Pod): string => `${metadata?.namespace} ${metadata?.name}`;
  return pods.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

function matches({ metadata: actual = {} }: Pod, wanted: ObjectMeta): boolean {
  const covers = (kind: 'labels' | 'annotations'): boolean =>
    Object.entries(wanted[kind] ?? {}).every(([key, value]) => getOwn(actual[kind], key) === value);
  return (
    covers('labels') && covers('annotations') && (wanted.generateName ?? actual.generateName) === actual.generateName
  );
}

function selectorOf({ labels = {} }: ObjectMeta = {}): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join();
}

/** Labels are joined into a selector, so an invalid label that contains a comma would add a requirement. */
function validateLabels({ labels = {} }: ObjectMeta = {}, call: CallContext): void {
  for (const [key, value] of Object.entries(labels)) {
    const detail = qualifiedName(key) ?? labelValue(value);
    if (detail) call.report(attributeError([...METADATA_PATH, 'labels'], `Invalid label ${formatValue(key)}`, detail));
  }
}
