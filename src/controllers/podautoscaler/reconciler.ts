import { isDeepStrictEqual } from 'node:util';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import { copyJson } from '../../base/json.ts';
import type { Informer } from '../../client/cache/informer.ts';
import type { Resource } from '../../client/client.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { updateWrite } from '../../client/controller/plan.ts';
import type { EventRecorder } from '../../client/events.ts';
import { RestMapper } from '../../client/rest-mapper.ts';
import { decode } from '../../kube/machinery/decode/decode.ts';
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import { findBuiltInResource } from '../../kube/machinery/schema/catalog.ts';
import { type LabelRequirement, matchesLabels, parseLabelSelector } from '../../kube/machinery/selector.ts';
import type { Scale } from '../../kube/types/apps.ts';
import { type Autoscaler, AUTOSCALERS, type ObjectRef } from '../../kube/types/autoscaling.ts';
import type { Pod } from '../../kube/types/core.ts';
import { keyOf, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import { validate } from '../../kube/validation/validate.ts';
import type { History } from './behavior.ts';
import { type Reading, readMetric } from './metrics.ts';
import { type Measurements, type Outcome, planAutoscaler, planFailure, type Problem } from './plan.ts';

/** What is known of one autoscaler from its earlier steps. */
export interface Memory {
  history?: History;
  /** Selects its target's Pods. */
  selector?: readonly LabelRequirement[];
}

export interface Context {
  readonly manager: Manager;
  readonly recorder: EventRecorder;
  readonly autoscalers: Informer<Autoscaler>;
  readonly pods: Informer<Pod>;
  /** By the autoscaler's UID. */
  readonly memories: Map<string, Memory>;
}

const READ_TIMEOUT_MS = 10_000;

/** Reads an autoscaler's target and metrics, and carries out its plan. */
export async function reconcileAutoscaler(context: Context, stored: Stored<Autoscaler>): Promise<void> {
  const { manager, recorder, autoscalers, memories } = context;
  const { uid } = stored.metadata;
  const memory = memories.get(uid) ?? {};
  memories.set(uid, memory);
  const { status, events, history } = await step(context, stored, memory);
  memory.history = history ?? memory.history;
  // Reading the metrics takes time, in which the autoscaler may have changed or gone.
  const latest = autoscalers.getByKey(keyOf(stored));
  if (latest?.metadata.uid !== uid) return void memories.delete(uid);
  if (manager.signal.aborted) return;
  for (const event of events) recorder.record(latest, event);
  if (!isDeepStrictEqual(copyJson(status), latest.status))
    await manager.write({ ...updateWrite(AUTOSCALERS, { ...latest, status }), subresource: 'status' });
}

async function step(context: Context, stored: Stored<Autoscaler>, memory: Memory): Promise<Outcome> {
  const { client } = context.manager;
  const signal = AbortSignal.any([context.manager.signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  const mapper = new RestMapper(client);
  const findType = ({ apiVersion = '', kind }: ObjectRef): Promise<ResourceType> =>
    mapper.forGroupKind(apiVersion, kind);
  const { namespace = '' } = stored.metadata;
  let autoscaler: Autoscaler, target: Resource, scale: Scale;
  try {
    autoscaler = withDefaults(stored);
    // The controller may write anything, so an autoscaler must not reach a cluster-scoped object through it.
    target = client.resource({ ...(await findType(autoscaler.spec.scaleTargetRef)), namespaced: true }, namespace);
    scale = await target.get(autoscaler.spec.scaleTargetRef.name, { subresource: 'scale', signal });
  } catch (error) {
    memory.selector = undefined;
    return planFailure(stored, { reason: 'FailedGetScale', message: errorMessage(error) }, Date.now());
  }

  const { spec: { replicas: specReplicas = 0 } = {}, status: { replicas = 0, selector: labelSelector = '' } = {} } =
    scale;
  const selected = selectPods(context, stored, labelSelector, memory);
  const { metrics = [], scaleTargetRef } = autoscaler.spec;
  const read = (): Promise<Reading[]> =>
    Promise.all(metrics.map((metric) => readMetric({ client, namespace, labelSelector, findType, signal }, metric)));
  const measurements = 'reason' in selected ? selected : { ...selected, readings: await read() };
  const view = { specReplicas, statusReplicas: replicas, measurements, history: memory.history };
  const { rescale, ...outcome } = planAutoscaler(autoscaler, { ...view, now: Date.now(), monotonic: monotonicNow() });
  if (!rescale) return outcome;
  // If someone has scaled the target meanwhile, perhaps to zero, the plan is out of date.
  const patch = [
    { op: 'test', path: '/spec/replicas', value: specReplicas },
    { op: 'replace', path: '/spec/replicas', value: rescale.replicas },
  ];
  return target.patch(scaleTargetRef.name, patch, { type: 'json', subresource: 'scale' }).then(
    () => outcome,
    (error: unknown) => rescale.ifRejected(errorMessage(error)),
  );
}

/** An earlier release may have stored an autoscaler without its defaults, or one that is invalid. */
function withDefaults(stored: Autoscaler): Autoscaler {
  const resource = findBuiltInResource(AUTOSCALERS.apiVersion, AUTOSCALERS.kind);
  if (!resource) return stored;
  const { object, errors } = decode<Autoscaler>(stored, resource);
  errors.push(...validate(object, resource).filter(({ path }) => path[0] === 'spec'));
  if (errors.length > 0) throw new LxpodError('invalid', `the autoscaler is invalid: ${formatFieldErrors(errors)}`);
  return object;
}

/** Two autoscalers that count the same Pods would fight, so both stop. */
function selectPods(
  { autoscalers, pods, memories }: Context,
  { metadata }: Stored,
  text: string,
  memory: Memory,
): Pick<Measurements, 'pods'> | Problem {
  memory.selector = undefined;
  if (!text) return { reason: 'InvalidSelector', message: "the HPA target's scale is missing a selector" };
  try {
    memory.selector = parseLabelSelector(text);
  } catch (error) {
    return { reason: 'InvalidSelector', message: errorMessage(error) };
  }
  const selects = ({ selector }: Memory = {}, pod: Pod): boolean =>
    selector !== undefined && matchesLabels(selector, pod.metadata?.labels);
  const selected = pods.list(metadata.namespace).filter((pod) => selects(memory, pod));
  const rivals = autoscalers
    .list(metadata.namespace)
    .filter((each) => selected.some((pod) => selects(memories.get(each.metadata.uid), pod)));
  if (rivals.length <= 1) return { pods: selected };
  const message = `pods by selector ${text} are controlled by multiple HPAs: [${rivals.map(keyOf).sort().join(' ')}]`;
  return { reason: 'AmbiguousSelector', message };
}
