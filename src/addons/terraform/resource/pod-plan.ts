import { isDeepStrictEqual } from 'node:util';
import { StatusError, hasReason } from '../../../client/status-error.ts';
import { applyStockGates } from '../../../kube/manifest/feature-gates.ts';
import { Field } from '../../../kube/manifest/field.ts';
import type { KubeObject, Pod } from '../../../kube/manifest/kinds.ts';
import { findIdleFields } from '../../../kube/manifest/pod-fields.ts';
import type { Plan, Stored } from '../plugin/provider.ts';
import { blocksOf, type Path, UNKNOWN, valueAt, type Values } from '../plugin/values.ts';
import { addressOf, type Session } from '../session.ts';
import { asWritten } from '../values/additions.ts';
import { canonicalPod, canonicalValues, withDefaults } from '../values/canonical.ts';
import { type Leaf, partsAlong } from '../values/model.ts';
import { toPod } from '../values/to-pod.ts';
import { remarkOn } from '../values/validate.ts';
import { canChangeInPlace, patchesFor } from './change.ts';
import { knobsOf, someOf, turn } from './knobs.ts';
import { planOptions } from './options.ts';
import { findOnOwnServer, isAtStoredAddress, plannedServer } from './server.ts';
import { differences, outline, settle } from './settle.ts';
import { notesOf, storedAddress } from './state.ts';

export async function planPod(session: Session, { config, prior }: { config: Values; prior?: Stored }): Promise<Plan> {
  return prior ? planChange(session, config, prior) : { values: planCreation(session, config) };
}

function planCreation(session: Session, config: Values): Values {
  const { pod, unknown } = toPod(config);
  reportIdleFields(session, withDefaults(pod));
  const isUnsure = unknown.some(([root]) => root === 'spec');
  const values = settle({ config, wanted: canonicalValues(pod) }, { isUnsure });
  for (const [block, name] of [
    ['metadata', 'name'],
    ['spec', 'node_name'],
  ] as const) {
    for (const each of blocksOf(values, block)) each[name] = valueAt(config, [block, 0, name]) ?? UNKNOWN;
  }
  return { id: UNKNOWN, server: plannedServer(session), ...values, ...planOptions(config) };
}

/** The local API would refuse these at the apply, and a cluster may drop those without a word. */
function reportIdleFields({ settings, call }: Session, pod: Pod): void {
  if (!settings.isLocal) {
    applyStockGates(new Field<KubeObject>(pod), ({ path }, { message }) =>
      call.report(remarkOn(path, { severity: 'warning', message })),
    );
    return;
  }
  for (const { path, message } of findIdleFields(pod.spec).filter(({ status }) => status === 'refused')) {
    call.report(remarkOn(['spec', ...path], { severity: 'error', message, hint: '`lxpod fields` lists what works.' }));
  }
}

async function planChange(session: Session, config: Values, stored: Stored): Promise<Plan> {
  const prior = stored.values;
  // With -refresh=false, nothing has checked the server yet.
  if (session.settings.transport && !isAtStoredAddress(session, prior)) await findOnOwnServer(session, prior);
  const old = toPod(prior).pod;
  const kept = notesOf(stored)?.foreign ?? [];
  const { pod, unknown } = toPod(config);
  inherit(pod, { old, kept });
  assumeUnchanged(pod, { old, unknown });
  const [before, after] = [canonicalPod(old), canonicalPod(pod)];

  const isSure = unknown.every(isAlwaysInPlace);
  let isInPlace = isSure && canChangeInPlace(before, after);
  const isAdmissionsDoing = isSure && !isInPlace && (await wouldComeOutAlike(session, pod, prior));
  if (isInPlace) isInPlace = await serverAllows(session, { before, after, prior });

  const isCongruent = isAdmissionsDoing && isDeepStrictEqual(outline(config), outline(prior));
  const isAsGood = (leaf: Leaf): boolean => isCongruent && !leaf.isMutable;
  const settled = settle({ config, wanted: canonicalValues(pod), prior, had: canonicalValues(old) }, { isAsGood });
  const values = { id: prior.id ?? null, server: prior.server ?? null, ...settled, ...planOptions(config, prior) };
  const changed = differences(prior, values);
  if (changed.length > 0) {
    for (const metadata of blocksOf(values, 'metadata'))
      Object.assign(metadata, { generation: UNKNOWN, resource_version: UNKNOWN });
  }
  return { values, replace: isInPlace || isAdmissionsDoing ? [] : culprits(changed) };
}

/** Where the configuration leaves a choice to others, the choice that was made stands. */
function inherit(pod: Pod, { old, kept }: { old: Pod; kept: readonly string[] }): void {
  const { metadata, spec } = pod;
  if (!metadata || !spec) return;
  if (metadata.name) metadata.generateName ??= old.metadata?.generateName;
  metadata.name ??= old.metadata?.name;
  const own = knobsOf(pod);
  turn(
    pod,
    someOf(knobsOf(old), (knob) => kept.includes(knob) && own[knob] === undefined),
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
  const parts = partsAlong(path);
  const leaf = parts.at(-1);
  return parts.length <= 3 && leaf?.isMutable === true && leaf.isFree === true;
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
async function wouldComeOutAlike(session: Session, pod: Pod, prior: Values): Promise<boolean> {
  const address = storedAddress(prior);
  if (!session.settings.transport || !isDeepStrictEqual(addressOf(pod), address)) return false;
  if (pod.metadata?.generateName !== toPod(prior).pod.metadata?.generateName) return false;
  // Its own name is taken.
  const trial = { ...pod, metadata: { ...pod.metadata, name: undefined, generateName: `${address.name}-` } };
  const admitted = await quietly(session, (signal) =>
    session.pods(address.namespace).create(trial, { dryRun: true, signal }),
  );
  const live = admitted instanceof StatusError ? undefined : await session.find(address);
  if (!live || admitted instanceof StatusError) return false;
  const renamed = {
    ...admitted,
    metadata: { ...admitted.metadata, name: address.name, generateName: live.metadata?.generateName },
  };
  return canChangeInPlace(canonicalPod(asWritten(live)), canonicalPod(asWritten(renamed)));
}

/** A server may be too old to resize, and what admission added may stand in the way. */
async function serverAllows(session: Session, change: { before: Pod; after: Pod; prior: Values }): Promise<boolean> {
  const address = storedAddress(change.prior);
  if (!session.settings.transport || isDeepStrictEqual(withoutImages(change.before), withoutImages(change.after)))
    return true;
  const live = await session.find(address);
  for (const { subresource, body } of live ? patchesFor({ ...change, live, kept: [] }) : []) {
    const options = { type: 'strategic', subresource, dryRun: true } as const;
    const answer = await quietly(session, (signal) =>
      session.pods(address.namespace).patch(address.name, body, { ...options, signal }),
    );
    // It may be a policy's word, which the new Pod would meet too.
    if (hasReason(answer, 'Invalid')) {
      const summary = 'The API refuses to change the Pod in place, so it is to be replaced';
      session.call.report({ severity: 'warning', summary, detail: answer.message });
    }
    if (hasReason(answer, 'Invalid', 'NotFound', 'MethodNotAllowed')) return false;
  }
  return true;
}

function withoutImages({ spec }: Pod): unknown {
  const lists = [spec?.containers, spec?.initContainers].map((list) => list?.map((each) => ({ ...each, image: '' })));
  return [{ ...spec, containers: [], initContainers: [] }, lists];
}

/** A refusal of a dry run is an answer, not a failure: the plan's credential may be one that only reads. */
function quietly(session: Session, send: (signal: AbortSignal) => Promise<Pod>): Promise<Pod | StatusError> {
  return session.request(send).catch((error: unknown) => {
    if (error instanceof StatusError) return error;
    throw error;
  });
}

/** The changes to blame for a replacement: the least mutable of them. */
function culprits(changed: readonly Path[]): Path[] {
  const doubtful = changed.filter((path) => !isAlwaysInPlace(path));
  const fixed = doubtful.filter((path) => !partsAlong(path).some(({ isMutable }) => isMutable));
  return [fixed, doubtful].find((paths) => paths.length > 0) ?? [...changed];
}
