import type { Control } from '../../client/controller/control.ts';
import type { Watched } from '../../client/controller/watched.ts';
import type { EventRecorder } from '../../client/event-recorder.ts';
import type { PersistentVolumeClaim, Pod, Secret } from '../../kube/manifest/kinds.ts';
import type { StatefulSet } from '../../kube/types/workloads.ts';
import type { Target } from './render/target.ts';

/** What the work on all clusters shares. */
export interface Context {
  readonly control: Control;
  readonly target: Target;
  readonly recorder: EventRecorder;
  readonly sets: Watched<StatefulSet>;
  readonly pods: Watched<Pod>;
  readonly secrets: Watched<Secret>;
  readonly claims: Watched<PersistentVolumeClaim>;
}
