import { isDeepStrictEqual } from 'node:util';
import { hasReason, StatusError } from '../../../client/status-error.ts';
import { Field } from '../../../kube/machinery/field.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { dropDisabledFields } from '../../../kube/validation/feature-gates.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { podNameOf, type Session } from '../client/session.ts';
import { expandPod } from '../model/expand.ts';
import { type AttributeMapping, mappingsAlong } from '../model/mapping.ts';
import { canonicalPod, canonicalValues, withDefaults, withoutAdmissionDefaults } from '../model/normalize.ts';
import { diagnosticForField } from '../model/validate.ts';
import type { Plan, ResourceState } from '../plugin/provider.ts';
import { blocksOf, type Path, UNKNOWN, valueAt, type Values } from '../plugin/values.ts';
import { applyFieldChanges, filterFields, mutableFieldsOf } from './mutable-fields.ts';
import { planOptions } from './options.ts';
import { buildPatches, canChangeInPlace } from './patch.ts';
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
  for (const [block, name] of [
    ['metadata', 'name'],
    ['spec', 'node_name'],
  ] as const) {
    for (const each of blocksOf(values, block)) each[name] = valueAt(config, [block, 0, name]) ?? UNKNOWN;
  }
  return { id: UNKNOWN, server: plannedServer(session), ...values, ...planOptions(config) };
}

/** The local API would refuse these at the apply, and a cluster may drop those without a word. */
function reportUnsupportedFields({ settings, call }: Session, pod: Pod): void {
  if (!settings.isLocal) {
    dropDisabledFields(new Field<KubeObject>(pod), ({ path }, { message }) =>
      call.report(diagnosticForField(path, { severity: 'warning', message })),
    );
    return;
  }
  for (const { path, message } of findUnsupportedFields(pod.spec).filter(({ status }) => status === 'refused')) {
    call.report(
      diagnosticForField(['spec', ...path], { severity: 'error', message, hint: '`lxpod fields` lists what works.' }),
    );
  }
}

async function planUpdate(session: Session, config: Values, state: ResourceState): Promise<Plan> {
  const prior = state.values;
  // With -refresh=false, nothing has checked the server yet.
  if (session.settings.transport && !isAtStoredAddress(session, prior)) await findOnStoredServer(session, prior);
  const old = expandPod(prior).pod;
  const preserved = readPrivateState(state)?.foreign ?? [];
  const { pod, unknown } = expandPod(config);
  inheritFromPrior(pod, { old, kept: preserved });
  assumeUnchanged(pod, { old, unknown });
  const [before, after] = [canonicalPod(old), canonicalPod(pod)];

  const isKnown = unknown.every(isAlwaysInPlace);
  let isInPlace = isKnown && canChangeInPlace(before, after);
  const isCausedByAdmission = isKnown && !isInPlace && (await isEquivalentAfterAdmission(session, pod, prior));
  if (isInPlace) isInPlace = await serverAllowsPatch(session, { before, after, prior });

  const hasSameBlocks = isCausedByAdmission && isDeepStrictEqual(blockStructure(config), blockStructure(prior));
  const keepsPrior = (attribute: AttributeMapping): boolean => hasSameBlocks && !attribute.isMutable;
  const modified = planBlock(
    { config, canonicalConfig: canonicalValues(pod), prior, canonicalPrior: canonicalValues(old) },
    { keepsPrior },
  );
  const values = { id: prior.id ?? null, server: prior.server ?? null, ...modified, ...planOptions(config, prior) };
  const changed = changedPaths(prior, values);
  if (changed.length > 0) {
    for (const metadata of blocksOf(values, 'metadata'))
      Object.assign(metadata, { generation: UNKNOWN, resource_version: UNKNOWN });
  }
  return { values, requiresReplace: isInPlace || isCausedByAdmission ? [] : replacementPaths(changed) };
}

/** Where the configuration leaves a choice to others, the choice that was made stands. */
function inheritFromPrior(pod: Pod, { old, kept: preserved }: { old: Pod; kept: readonly string[] }): void {
  const { metadata, spec } = pod;
  if (!metadata || !spec) return;
  if (metadata.name) metadata.generateName ??= old.metadata?.generateName;
  metadata.name ??= old.metadata?.name;
  const own = mutableFieldsOf(pod);
  applyFieldChanges(
    pod,
    filterFields(mutableFieldsOf(old), (field) => preserved.includes(field) && own[field] === undefined),
  );
  spec.nodeName ??= old.spec?.nodeName;
  // HashiCorp's provider sends this and `runAsNonRoot: false` unasked.
  if (old.spec?.automountServiceAccountToken) spec.automountServiceAccountToken ??= true;
  for (const list of ['containers', 'initContainers'] as const) {
    for (const container of spec[list] ?? []) {
      const earlier = old.spec?.[list]?.find(({ name }) => name === container.name);
      // Its default follows the image, which may change where the policy may not.
      if (earlier?.imagePullPolicy !== 'Never') container.imagePullPolicy ??= earlier?.imagePullPolicy;
      if (earlier?.securityContext?.runAsNonRoot === false && !spec.securityContext?.runAsNonRoot) {
        (container.securityContext ??= {}).runAsNonRoot ??= false;
      }
    }
  }
}

/** Whether any value at all can be put here without a replacement. */
function isAlwaysInPlace(path: Path): boolean {
  const mappings = mappingsAlong(path);
  const attribute = mappings.at(-1);
  return mappings.length <= 3 && attribute?.isMutable === true && attribute.isIndependent === true;
}

/** Stands in for the labels, annotations and images that are unknown. */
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
 * Whether a new Pod would be like the one that exists. An imported state has all that admission added, and only the server
 * can tell that from what the configuration no longer wants.
 */
async function isEquivalentAfterAdmission(session: Session, pod: Pod, prior: Values): Promise<boolean> {
  const address = storedName(prior);
  if (!session.settings.transport || !isDeepStrictEqual(podNameOf(pod), address)) return false;
  if (pod.metadata?.generateName !== expandPod(prior).pod.metadata?.generateName) return false;
  // Its own name is taken.
  const candidate = { ...pod, metadata: { ...pod.metadata, name: undefined, generateName: `${address.name}-` } };
  const admitted = await tryDryRun(session, (signal) =>
    session.pods(address.namespace).create(candidate, { dryRun: true, signal }),
  );
  const live = admitted instanceof StatusError ? undefined : await session.find(address);
  if (!live || admitted instanceof StatusError) return false;
  const renamed = {
    ...admitted,
    metadata: { ...admitted.metadata, name: address.name, generateName: live.metadata?.generateName },
  };
  return canChangeInPlace(
    canonicalPod(withoutAdmissionDefaults(live)),
    canonicalPod(withoutAdmissionDefaults(renamed)),
  );
}

/** A server may be too old to resize, and what admission added may stand in the way. */
async function serverAllowsPatch(
  session: Session,
  change: { before: Pod; after: Pod; prior: Values },
): Promise<boolean> {
  const address = storedName(change.prior);
  if (!session.settings.transport || isDeepStrictEqual(withoutImages(change.before), withoutImages(change.after)))
    return true;
  const live = await session.find(address);
  for (const { subresource, body } of live ? buildPatches({ ...change, live, kept: [] }) : []) {
    const options = { type: 'strategic', subresource, dryRun: true } as const;
    const result = await tryDryRun(session, (signal) =>
      session.pods(address.namespace).patch(address.name, body, { ...options, signal }),
    );
    // It may be a policy's word, which the new Pod would meet too.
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

/** A refusal of a dry run is an answer, not a failure: the plan's credential may be one that only reads. */
function tryDryRun(session: Session, send: (signal: AbortSignal) => Promise<Pod>): Promise<Pod | StatusError> {
  return session.request(send).catch((error: unknown) => {
    if (error instanceof StatusError) return error;
    throw error;
  });
}

/** The changes to blame for a replacement: the least mutable of them. */
function replacementPaths(changed: readonly Path[]): Path[] {
  const conditional = changed.filter((path) => !isAlwaysInPlace(path));
  const immutable = conditional.filter((path) => !mappingsAlong(path).some(({ isMutable }) => isMutable));
  return [immutable, conditional].find((paths) => paths.length > 0) ?? [...changed];
}
