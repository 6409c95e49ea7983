// Plans a `kubernetes_pod`: its planned values, and whether a change is made in place or requires replacement.
import { isDeepStrictEqual } from 'node:util';
import { hasReason, StatusError } from '../../../client/status-error.ts';
import { Field } from '../../../kube/machinery/field.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { dropDisabledFields } from '../../../kube/validation/feature-gates.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { podNameOf, type Session } from '../client/session.ts';
import { expandPod } from '../model/convert.ts';
import { type AttributeMapping, mappingsAlong } from '../model/mapping.ts';
import { canonicalPod, canonicalValues, withDefaults, withoutAdmissionDefaults } from '../model/normalize.ts';
import { diagnosticForField } from '../model/validate.ts';
import type { Plan, ResourceState } from '../plugin/provider.ts';
import { blocksOf, type Path, UNKNOWN, valueAt, type Values } from '../plugin/values.ts';
import {
  applyFieldChanges,
  buildPatches,
  canChangeInPlace,
  CONTAINER_LISTS,
  filterFields,
  mutableFieldsOf,
} from './in-place.ts';
import { planOptions } from './options.ts';
import { blockStructure, changedPaths, planBlock } from './plan-modifier.ts';
import { findOnStoredServer, isAtStoredAddress, plannedServer } from './server-identity.ts';
import { readPrivateState, storedName } from './state.ts';

export async function planPod(
  session: Session,
  { config, prior }: { config: Values; prior?: ResourceState },
): Promise<Plan> {
  return prior ? planUpdate(session, config, prior) : { values: planCreate(session, config) };
}

function planCreate(session: Session, config: Values): Values {
  const { pod, unknown } = expandPod(config);
  reportUnsupportedFields(session, withDefaults(pod));
  const hasUnknownInputs = unknown.some(([root]) => root === 'spec');
  const values = planBlock({ config, canonicalConfig: canonicalValues(pod) }, { hasUnknownInputs });
  // Unless they are configured, the API server generates the name and the scheduler picks the node.
  for (const block of blocksOf(values, 'metadata')) block.name = valueAt(config, ['metadata', 0, 'name']) ?? UNKNOWN;
  for (const block of blocksOf(values, 'spec')) block.node_name = valueAt(config, ['spec', 0, 'node_name']) ?? UNKNOWN;
  return { id: UNKNOWN, server: plannedServer(session), ...values, ...planOptions(config) };
}

/** Reports at plan time the fields that the local API would refuse, or that a cluster might drop silently. */
function reportUnsupportedFields({ settings, call }: Session, pod: Pod): void {
  if (!settings.isLocal) {
    dropDisabledFields(new Field<KubeObject>(pod), ({ path }, _rule, message) =>
      call.report(diagnosticForField(path, { severity: 'warning', message })),
    );
    return;
  }
  const hint = '`lxpod fields` lists what works.';
  for (const { path, message, status } of findUnsupportedFields(pod.spec)) {
    if (status === 'refused') call.report(diagnosticForField(['spec', ...path], { severity: 'error', message, hint }));
  }
}

async function planUpdate(session: Session, config: Values, state: ResourceState): Promise<Plan> {
  const prior = state.values;
  // With -refresh=false, the server's identity has not been checked yet.
  if (session.settings.transport && !isAtStoredAddress(session, prior)) await findOnStoredServer(session, prior);
  const old = expandPod(prior).pod;
  const foreign = readPrivateState(state)?.foreign ?? [];
  const { pod, unknown } = expandPod(config);
  inheritFromPrior(pod, { old, foreign });
  assumeUnchanged(pod, { old, unknown });
  const [before, after] = [canonicalPod(old), canonicalPod(pod)];

  const isKnown = unknown.every(isAlwaysInPlace);
  let isInPlace = isKnown && canChangeInPlace(before, after);
  const isCausedByAdmission = isKnown && !isInPlace && (await isEquivalentAfterAdmission(session, pod, prior));
  if (isInPlace) isInPlace = await serverAllowsPatch(session, { before, after, prior });

  const hasSameBlocks = isCausedByAdmission && isDeepStrictEqual(blockStructure(config), blockStructure(prior));
  const keepsPrior = (attribute: AttributeMapping): boolean => hasSameBlocks && !attribute.isMutable;
  const versions = { config, canonicalConfig: canonicalValues(pod), prior, canonicalPrior: canonicalValues(old) };
  const modified = planBlock(versions, { keepsPrior });
  const values = { id: prior.id ?? null, server: prior.server ?? null, ...modified, ...planOptions(config, prior) };
  const changed = changedPaths(prior, values);
  if (changed.length > 0) {
    for (const metadata of blocksOf(values, 'metadata'))
      Object.assign(metadata, { generation: UNKNOWN, resource_version: UNKNOWN });
  }
  return { values, requiresReplace: isInPlace || isCausedByAdmission ? [] : replacementPaths(changed) };
}

/** Copies values from the prior Pod where the configuration leaves the choice to the server. */
function inheritFromPrior(pod: Pod, { old, foreign }: { old: Pod; foreign: readonly string[] }): void {
  const { metadata, spec } = pod;
  if (!metadata || !spec) return;
  if (metadata.name) metadata.generateName ??= old.metadata?.generateName;
  metadata.name ??= old.metadata?.name;
  const own = mutableFieldsOf(pod);
  const inherited = filterFields(mutableFieldsOf(old), (field) => foreign.includes(field) && own[field] === undefined);
  applyFieldChanges(pod, inherited);
  spec.nodeName ??= old.spec?.nodeName;
  // HashiCorp's provider sends this and `runAsNonRoot: false` even if they are not configured.
  if (old.spec?.automountServiceAccountToken) spec.automountServiceAccountToken ??= true;
  for (const list of CONTAINER_LISTS) {
    for (const container of spec[list] ?? []) {
      const earlier = old.spec?.[list]?.find(({ name }) => name === container.name);
      // The default pull policy depends on the image. The image is mutable, but the policy is not.
      if (earlier?.imagePullPolicy !== 'Never') container.imagePullPolicy ??= earlier?.imagePullPolicy;
      if (earlier?.securityContext?.runAsNonRoot === false && !spec.securityContext?.runAsNonRoot) {
        (container.securityContext ??= {}).runAsNonRoot ??= false;
      }
    }
  }
}

/** Whether the attribute can take any value without replacing the Pod. */
function isAlwaysInPlace(path: Path): boolean {
  const mappings = mappingsAlong(path);
  const attribute = mappings.at(-1);
  return mappings.length <= 3 && attribute?.isMutable === true && attribute.isIndependent === true;
}

/** Fills in unknown labels, annotations and images from the prior Pod, so that the rest can be compared. */
function assumeUnchanged(pod: Pod, { old, unknown }: { old: Pod; unknown: readonly Path[] }): void {
  for (const [, , name, at] of unknown.filter(isAlwaysInPlace)) {
    const list = name === 'container' ? 'containers' : 'initContainers';
    const container = pod.spec?.[list]?.[Number(at)];
    if (name === 'labels' || name === 'annotations') pod.metadata = { ...pod.metadata, [name]: old.metadata?.[name] };
    else if (container)
      container.image = old.spec?.[list]?.find((each) => each.name === container.name)?.image ?? 'unknown';
  }
}

/**
 * Whether a dry run of the configuration yields a Pod like the live one. Imported state includes what admission added,
 * and only the server can tell those fields from ones that the user has removed from the configuration.
 */
async function isEquivalentAfterAdmission(session: Session, pod: Pod, prior: Values): Promise<boolean> {
  const podName = storedName(prior);
  if (!session.settings.transport || !isDeepStrictEqual(podNameOf(pod), podName)) return false;
  if (pod.metadata?.generateName !== expandPod(prior).pod.metadata?.generateName) return false;
  // The Pod's own name is taken, so the dry run uses a generated one.
  const candidate = { ...pod, metadata: { ...pod.metadata, name: undefined, generateName: `${podName.name}-` } };
  const admitted = await admitIgnoringQuotas(session, podName.namespace, candidate);
  if (!admitted) return false;
  const live = await session.find(podName);
  admitted.metadata = { ...admitted.metadata, name: podName.name, generateName: live?.metadata?.generateName };
  const normalize = (each: Pod): Pod => canonicalPod(withoutAdmissionDefaults(each));
  return live !== undefined && canChangeInPlace(normalize(live), normalize(admitted));
}

/**
 * Dry-runs a Pod's creation. The live Pod may itself fill a quota, so each quota that refuses is assumed to be empty in
 * the next attempt. Only the local API can assume that, and only for root.
 */
async function admitIgnoringQuotas(session: Session, namespace: string, pod: Pod): Promise<Pod | undefined> {
  const assume: KubeObject[] = [];
  for (let refusal: StatusError | undefined; ;) {
    const result = await tryDryRun(session, (signal) =>
      session.pods(namespace).create(pod, { dryRun: true, assume, signal }),
    );
    if (!(result instanceof StatusError)) return result;
    const name = /exceeded quota: ([^,]+),/.exec(result.message)?.[1];
    if (name && !assume.some(({ metadata }) => metadata?.name === name)) {
      assume.push({ kind: 'ResourceQuota', metadata: { name, namespace } });
      refusal = result;
      continue;
    }
    const summary = 'A full quota hides whether the Pod differs only by what admission added, so it is to be replaced';
    if (refusal) session.call.report({ severity: 'warning', summary, detail: refusal.message });
    return undefined;
  }
}

/** Dry-runs the patches. The server may be too old to resize, or fields that admission added may prevent the update. */
async function serverAllowsPatch(
  session: Session,
  change: { before: Pod; after: Pod; prior: Values },
): Promise<boolean> {
  const podName = storedName(change.prior);
  if (!session.settings.transport || isDeepStrictEqual(withoutImages(change.before), withoutImages(change.after)))
    return true;
  const live = await session.find(podName);
  for (const { subresource, body } of live ? buildPatches({ ...change, live, foreign: [] }) : []) {
    const options = { type: 'strategic', subresource, dryRun: true } as const;
    const result = await tryDryRun(session, (signal) =>
      session.pods(podName.namespace).patch(podName.name, body, { ...options, signal }),
    );
    // Show the reason: if a policy refused the patch, it may refuse the new Pod too.
    if (hasReason(result, 'Invalid')) {
      const summary = 'The API refuses to change the Pod in place, so it is to be replaced';
      session.call.report({ severity: 'warning', summary, detail: result.message });
    }
    if (hasReason(result, 'Invalid', 'NotFound', 'MethodNotAllowed')) return false;
  }
  return true;
}

function withoutImages({ spec }: Pod): unknown {
  const lists = [spec?.containers, spec?.initContainers].map((list) => list?.map((each) => ({ ...each, image: '' })));
  return [{ ...spec, containers: [], initContainers: [] }, lists];
}

/** Returns a StatusError instead of throwing it, because the credential used for a plan may be read-only. */
function tryDryRun(session: Session, send: (signal: AbortSignal) => Promise<Pod>): Promise<Pod | StatusError> {
  return session.request(send).catch((error: unknown) => {
    if (error instanceof StatusError) return error;
    throw error;
  });
}

/** Chooses the changes that Terraform marks with "forces replacement": the least mutable ones. */
function replacementPaths(changed: readonly Path[]): Path[] {
  const conditional = changed.filter((path) => !isAlwaysInPlace(path));
  const immutable = conditional.filter((path) => !mappingsAlong(path).some(({ isMutable }) => isMutable));
  return [immutable, conditional].find((paths) => paths.length > 0) ?? [...changed];
}
