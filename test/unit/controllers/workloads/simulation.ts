// An in-memory cluster in which a test chooses what acts next: any controller, or any Pod.
import { planDeployment } from '../../../../src/controllers/deployment/controller.ts';
import { planJob } from '../../../../src/controllers/job/controller.ts';
import { planReplicaSet } from '../../../../src/controllers/replicaset/controller.ts';
import { planStatefulSet } from '../../../../src/controllers/statefulset/controller.ts';
import { decode } from '../../../../src/kube/machinery/decode/decode.ts';
import { findBuiltInResource } from '../../../../src/kube/machinery/schema/catalog.ts';
import { timestamp } from '../../../../src/kube/types/meta.ts';
import { BROKEN } from '../../../support/workloads.ts';

export const imageOf = (pod) => pod.spec.containers[0].image;
export const isServing = (pod) => pod.status.phase === 'Running' && !pod.metadata.deletionTimestamp;
const PLANNERS = { Deployment: planDeployment, ReplicaSet: planReplicaSet, StatefulSet: planStatefulSet, Job: planJob };

export class Simulation {
  now = Date.UTC(2030, 0);
  #objects = new Map();
  #serial = 0;
  #uid;

  /** `onWrite` sees each write of a controller before it is made. `exitCode` decides how a Job's Pod ends. */
  constructor(workload, { onWrite = () => {}, exitCode } = {}) {
    Object.assign(this, { onWrite, exitCode });
    const { object } = decode(workload, findBuiltInResource(workload.apiVersion, workload.kind));
    this.#uid = this.#create(object).metadata.uid;
  }

  get workload() {
    return this.#objects.get(this.#uid);
  }

  all(kind) {
    return [...this.#objects.values()].filter((object) => object.kind === kind);
  }

  change(spec) {
    this.#update({ ...this.workload, spec: { ...this.workload.spec, ...spec } });
  }

  /** A Pod stays until it has stopped and has no finalizer. */
  delete({ metadata: { uid } }) {
    const object = this.#objects.get(uid);
    if (object.kind !== 'Pod') return void this.#objects.delete(uid);
    const deletion = { deletionTimestamp: timestamp(this.now), deletionGracePeriodSeconds: 30 };
    this.#update({ ...object, metadata: { ...object.metadata, ...deletion } });
  }

  /** Lets one object take a step. With `isCut`, a controller dies after its first write. */
  step(choice, isCut = false) {
    const objects = [...this.#objects.values()];
    this.#move(objects[choice % objects.length], isCut);
  }

  /** Runs all controllers and Pods, and advances the clock, until nothing changes any more. */
  settle() {
    for (let round = 0, before; round < 500; round++) {
      const state = JSON.stringify([...this.#objects.values()]);
      if (state === before) return;
      before = state;
      this.now += 600_000;
      for (const object of this.#objects.values()) this.#move(object, false);
    }
    throw new Error('the controllers never come to rest');
  }

  #move(object, isCut) {
    if (object.kind === 'Pod') return this.#movePod(object);
    const { writes = [], status } = PLANNERS[object.kind]?.(object, this.#viewOf(object)) ?? {};
    for (const write of isCut ? writes.slice(0, 1) : writes) {
      this.onWrite(write, this);
      const { apiVersion, kind } = write.type;
      if (write.verb === 'create') this.#create({ apiVersion, kind, ...write.object });
      else if (write.verb === 'update') this.#update(write.object);
      else this.delete(write.object);
    }
    if (status && !isCut) this.#update({ ...object, status });
  }

  #movePod(pod) {
    const { metadata, status } = pod;
    const end = (exitCode) => ({
      phase: exitCode === 0 ? 'Succeeded' : 'Failed',
      containerStatuses: [
        { name: 'main', restartCount: 0, state: { terminated: { exitCode, finishedAt: timestamp(this.now) } } },
      ],
    });
    const hasEnded = ['Succeeded', 'Failed'].includes(status.phase);
    if (metadata.deletionTimestamp) {
      this.#update({
        ...pod,
        metadata: { ...metadata, deletionGracePeriodSeconds: 0 },
        status: hasEnded ? status : end(137),
      });
    } else if (status.phase === 'Pending' && imageOf(pod) !== BROKEN) {
      const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: timestamp(this.now) }];
      this.#update({ ...pod, status: { phase: 'Running', conditions } });
    } else if (status.phase === 'Running' && this.exitCode) this.#update({ ...pod, status: end(this.exitCode(pod)) });
  }

  #viewOf(owner) {
    const owned = (kind, { metadata: { uid } } = owner) =>
      this.all(kind).filter(({ metadata }) => metadata.ownerReferences[0].uid === uid);
    return {
      now: this.now,
      rebase: (time) => time,
      pods: owned('Pod'),
      replicaSets: owned('ReplicaSet'),
      revisions: owned('ControllerRevision'),
      podsOf: (set) => owned('Pod', set),
      isTaken: () => false,
      findPvc: () => undefined,
    };
  }

  #create(object) {
    const uid = `uid-${++this.#serial}`;
    const { generateName, name = `${generateName}${this.#serial}` } = object.metadata;
    if (this.all(object.kind).some(({ metadata }) => metadata.name === name)) throw new Error(`${name} is made twice`);
    const metadata = { ...object.metadata, name, uid, generation: 1, creationTimestamp: timestamp(this.now) };
    const created = { ...object, metadata, status: object.kind === 'Pod' ? { phase: 'Pending' } : {} };
    this.#objects.set(uid, JSON.parse(JSON.stringify(created)));
    return created;
  }

  #update(changed) {
    const object = JSON.parse(JSON.stringify(changed));
    const { metadata } = object;
    if (JSON.stringify(object.spec) !== JSON.stringify(this.#objects.get(metadata.uid).spec)) metadata.generation++;
    if (metadata.deletionGracePeriodSeconds === 0 && !metadata.finalizers?.length) this.#objects.delete(metadata.uid);
    else this.#objects.set(metadata.uid, object);
  }
}
