// Deletes a run's objects in rounds. Each round looks at the whole API again, as people go on working meanwhile.
import { groupKindOf } from '../../../addons/backup/objects/kinds.ts';
import { ignoring } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { PVCS } from '../../../kube/types/core.ts';
import { isRootPvc, ROOT_OF_POD_ANNOTATION } from '../../../kube/types/kept-roots.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { KubeObject, ResourceType } from '../../../kube/types/meta.ts';
import { controllerOf, isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import { RestMapper } from '../../cli/resource/rest-mapper.ts';
import { waitForDeletion } from '../../cli/resource/wait.ts';
import { isAdopted, Ownership } from './api-ownership.ts';

/** Other objects live in these, and go with them. */
const HOMES = ['Namespace', 'CustomResourceDefinition'];

export const runsPods = (object: KubeObject): boolean =>
  getPodTemplate(new Field(object)) !== undefined && object.kind !== 'PodTemplate';

/** The order of creation: homes first, and last what needs all the rest. */
export const rankOf = (object: KubeObject): number =>
  HOMES.includes(object.kind ?? '') ? 0 : runsPods(object) ? 2 : 1;

interface Survey {
  readonly ownership: Ownership;
  readonly objects: readonly Stored[];
  /** The store's revision when the survey began. */
  readonly revision: string;
  resourceOf(object: Stored): Resource;
}

export class Cleanup {
  readonly #client: Client;
  readonly #run: { id: string; deleted: Set<string> };
  readonly #hasSnapshot: (claim: Stored) => Promise<boolean>;

  constructor(client: Client, id: string, hasSnapshot: (claim: Stored) => Promise<boolean>) {
    this.#hasSnapshot = hasSnapshot;
    this.#client = client;
    this.#run = { id, deleted: new Set() };
  }

  /**
   * Returns once the run's objects are gone, with a line for each that stays. `untilCleared` waits for what deleted Pods
   * have on the machine, as a kept root may get its claim only then.
   */
  async run(untilCleared: (pods: Stored[]) => Promise<void>): Promise<string[]> {
    const pods: Stored[] = [];
    for (;;) {
      const survey = await this.#survey();
      const roots = survey.ownership.roots();
      if (roots.length === 0) return whatStays(survey, pods);
      const rank = roots.reduce((highest, root) => Math.max(highest, rankOf(root)), 0);
      await Promise.all(roots.filter((root) => rankOf(root) === rank).map((root) => this.#delete(root, survey)));
      const ownPods = [...survey.ownership.own].filter(({ kind }) => kind === 'Pod');
      pods.push(...ownPods);
      if (ownPods.length > 0) await untilCleared(ownPods);
    }
  }

  /** Cuts the grace period of the run's Pods short. */
  async killPods(): Promise<void> {
    const survey = await this.#survey();
    const kills = [...survey.ownership.own]
      .filter(({ kind }) => kind === 'Pod')
      .map((pod) =>
        survey
          .resourceOf(pod)
          .delete(pod.metadata.name, { gracePeriodSeconds: 1, preconditions: { uid: pod.metadata.uid } })
          .catch(ignoring('not-found', 'wrong-state')),
      );
    await Promise.all(kills);
  }

  async #survey(): Promise<Survey> {
    const types = new Map<string, ResourceType>();
    // Asked anew, as CRDs come and go. Of a kind's versions, the preferred one is listed first.
    for (const type of await new RestMapper(this.#client).all())
      if (type.verbs.includes('delete') && type.kind !== 'Event' && !types.has(groupKindOf(type)))
        types.set(groupKindOf(type), type);
    const answers = [...types.values()].map((type) => this.#client.resource(type).list().catch(ignoring('not-found')));
    const lists = (await Promise.all(answers)).filter((list) => list !== undefined);
    const objects = lists.flatMap(({ items }) => items as Stored[]);
    const ownership = new Ownership(objects, this.#run);
    const snapshotted = new Set<Stored>();
    for (const object of ownership.own)
      if (groupKindOf(object) === PVCS.kind && !isDeleted(object) && (await this.#hasSnapshot(object)))
        snapshotted.add(object);
    return {
      objects,
      ownership: snapshotted.size === 0 ? ownership : new Ownership(objects, { ...this.#run, snapshotted }),
      revision: String(Math.min(...lists.map(({ metadata }) => Number(metadata.resourceVersion)))),
      resourceOf: (object) =>
        this.#client.resource(types.get(groupKindOf(object)) as ResourceType, object.metadata.namespace),
    };
  }

  /** Returns without having deleted it if somebody has come between. The next round then judges it again. */
  async #delete(root: Stored, survey: Survey): Promise<void> {
    const { ownership, revision } = survey;
    const resource = survey.resourceOf(root);
    const descendants = ownership.descendantsOf(root);
    // The garbage collector would take along what must stay, so the run then deletes its own dependents itself.
    const orphans = descendants.some((each) => !ownership.own.has(each) && !isDeleted(each));
    // What outlives its owner gets the run's mark first, so that a sweep finds it if this process is killed.
    for (const each of ownership.dependentsOf(root)) {
      if (!ownership.own.has(each) || !(orphans || each.kind === PVCS.kind)) continue;
      const metadata = { uid: each.metadata.uid, annotations: { [RUN_ANNOTATION]: this.#run.id } };
      await survey.resourceOf(each).patch(each.metadata.name, { metadata }).catch(ignoring('not-found', 'wrong-state'));
    }

    // Its status may have changed since the survey, which is no reason to begin again.
    const latest = (await resource.get(root.metadata.name).catch(ignoring('not-found'))) as Stored | undefined;
    const { uid, resourceVersion, annotations } = latest?.metadata ?? {};
    if (!latest || uid !== root.metadata.uid) return;
    if (isAdopted(latest) || annotations?.[RUN_ANNOTATION] !== root.metadata.annotations?.[RUN_ANNOTATION]) return;
    const body = { propagationPolicy: orphans ? 'Orphan' : 'Foreground', preconditions: { uid, resourceVersion } };
    const query = { ifContentsUnchangedSince: rankOf(root) === 0 ? revision : undefined };
    const request = { method: 'DELETE', path: resource.path(root.metadata.name), query, body } as const;
    if (!isDeleted(latest) && !(await this.#client.json(request).catch(ignoring('not-found', 'wrong-state')))) return;
    for (const each of [root, ...(orphans ? [] : descendants)]) this.#run.deleted.add(each.metadata.uid);
    await waitForDeletion(resource, root, Infinity);
  }
}

function whatStays({ objects, ownership }: Survey, pods: readonly Stored[]): string[] {
  const podKeys = new Set(pods.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
  const roots = objects.filter(
    (object) =>
      object.kind === PVCS.kind &&
      isRootPvc(object) &&
      !isDeleted(object) &&
      podKeys.has(`${object.metadata.namespace}/${object.metadata.annotations?.[ROOT_OF_POD_ANNOTATION]}`),
  );
  const reasonFor = (object: Stored, needer: Stored | undefined): string => {
    if (needer) return `${qualifiedName(needer)} ${rankOf(object) === 0 ? 'would go with' : 'needs'} it`;
    return isAdopted(object) ? 'it has been adopted' : 'it has a snapshot';
  };
  return [
    ...roots.map((claim) => {
      const command = `lxpod delete pvc ${claim.metadata.name} -n ${claim.metadata.namespace}`;
      return `${qualifiedName(claim)} stays, as it holds a kept root; \`${command}\` deletes it`;
    }),
    ...[...ownership.left]
      .filter(([object, needer]) => !needer || !controllerOf(object))
      .map(([object, needer]) => `${qualifiedName(object)} stays, as ${reasonFor(object, needer)}`),
  ];
}
