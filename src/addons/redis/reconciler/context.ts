import type { Informer } from '../../../client/cache/informer.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import type { EventRecorder } from '../../../client/events.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import type { PersistentVolumeClaim, Pod, Secret } from '../../../kube/types/core.ts';
import type { StoredCluster } from '../api/names.ts';
import type { RenderInput, Target } from '../render/input.ts';

/** What the reconcilers of all clusters share. */
export interface OperatorContext {
  readonly manager: Manager;
  readonly target: Target;
  readonly recorder: EventRecorder;
  readonly sets: Informer<StatefulSet>;
  readonly pods: Informer<Pod>;
  readonly secrets: Informer<Secret>;
  readonly pvcs: Informer<PersistentVolumeClaim>;
}

/** The context of one reconcile of a cluster with a valid spec. */
export interface ClusterContext extends OperatorContext {
  readonly cluster: StoredCluster;
  readonly input: RenderInput;
}
