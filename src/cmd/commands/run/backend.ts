// The interface between the front end of `lxpod run` (run.ts) and its two back ends, and the rules that all three share.
import type { Paths } from '../../../base/host/paths.ts';
import { Field, formatPath, type PathSegment } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import type { Output } from './output.ts';

/**
 * Runs the objects of one `lxpod run`. `DirectBackend` drives bare Pods in this process, and `ApiBackend` creates the
 * objects in the daemon's API. A back end handles no signals and never writes to the terminal except through `Output`.
 */
export interface Backend {
  /** Returns the back end's own errors and warnings about the objects. After an error, `run` is not called. */
  check(): Promise<Diagnostic[]>;
  /** Runs the Pods and copies their logs to the output. Before it settles, it removes what it has created. */
  run(): Promise<RunResult>;
  /** Ends the run early. Pods get their `preStop` hooks and grace periods. It may be called at any time during `run`. */
  stop(): void;
  /** After `stop`, cuts the grace periods short. */
  kill(): void;
}

export interface RunContext {
  readonly objects: readonly CheckedObject[];
  readonly paths: Paths;
  /** Rejects if no engine is running. A run through a daemon that is already up needs none. */
  readonly engine: Promise<Engine>;
  readonly output: Output;
}

export interface RunResult {
  /** The exit code of the first container that failed, 1 for a failure without one, or 0. */
  readonly code: number;
  /** Whether `stop` ended the run before all the work that it was waiting for had run. */
  readonly wasCutShort: boolean;
}

/** Whether the object is a Pod, or a workload that creates Pods. */
export function runsPods(object: KubeObject): boolean {
  return object.kind !== 'PodTemplate' && getPodTemplate(new Field(object)) !== undefined;
}

export function namespaceOf({ object, resource }: CheckedObject): string | undefined {
  return resource.namespaced ? object.metadata?.namespace || 'default' : undefined;
}

/** An error that points at a field of the object's manifest. */
export function refuse(
  source: CheckedObject,
  path: readonly PathSegment[],
  message: string,
  hint?: string,
): Diagnostic {
  const field = formatPath(path);
  return source.manifest.diagnostic(path, { severity: 'error', rule: 'Refused', field, message, hint }, 'key');
}

/** The code of the earliest exit that is not 0. Callers leave sidecars out, because those never fail a Pod. */
export function firstFailure(exits: readonly { code: number; finishedAt: number }[]): number | undefined {
  return exits.filter(({ code }) => code !== 0).sort((a, b) => a.finishedAt - b.finishedAt)[0]?.code;
}
