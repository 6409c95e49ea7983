import type { EventRecorder } from '../client/event-recorder.ts';
import type { StatefulSet } from '../client/workloads.ts';
import type { Control } from '../control/control.ts';
import type { Watched } from '../control/watched.ts';
import type { PersistentVolumeClaim, Pod, Secret } from '../manifest/kinds.ts';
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
