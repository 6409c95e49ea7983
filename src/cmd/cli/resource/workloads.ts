// The loop that `scale` and the `rollout` commands share.
import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { DryRunStrategy } from '../flags.ts';
import { printNotice, reportError } from '../messages.ts';
import { getResultPrinter, qualifiedName } from '../printers/printers.ts';
import {
  type BuilderFlags,
  fetchObjects,
  noResourcesMessage,
  requireNameOrSelector,
  resolveTargets,
  type ResourceInfo,
} from './builder.ts';
import { type Connection, withApi } from './connect.ts';

export interface WorkloadFlags extends BuilderFlags {
  readonly output?: string;
  readonly dryRun?: DryRunStrategy;
}

/** An object after an operation, and the word for what happened to it, such as `scaled`. */
export interface OperationResult {
  readonly object: KubeObject;
  readonly outcome: string;
}

export interface WorkloadOperation {
  /** The past participle for error messages, as in "cannot be scaled". */
  readonly verb: string;
  readonly kinds: readonly string[];
  /** If true, a type alone is refused. Otherwise it means all objects of the type. */
  readonly requiresNameOrSelector?: boolean;
  readonly run: (found: ResourceInfo, api: Connection) => Promise<OperationResult | void>;
}

export const ROLLOUT_KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];

/** Runs the operation on each selected workload. A failure is reported, and the other workloads are still processed. */
export async function forEachWorkload(
  args: readonly string[],
  flags: WorkloadFlags,
  operation: WorkloadOperation,
): Promise<void> {
  const printResult = await getResultPrinter(flags);
  const isSupported = ({ resource }: Pick<ResourceInfo, 'resource'>): boolean =>
    operation.kinds.includes(resource.type.kind);
  await withApi(async (api) => {
    const named = await resolveTargets(api, args, flags);
    if (operation.requiresNameOrSelector) requireNameOrSelector(named, flags);
    // A manifest may hold a workload's Services and ConfigMaps too, which are skipped.
    const targets = flags.filename && named.some(isSupported) ? named.filter(isSupported) : named;
    const found = await fetchObjects(api, targets, flags);
    if (found.length === 0 && !process.exitCode) {
      if (operation.requiresNameOrSelector) throw new LxpodError('not-found', noResourcesMessage(targets, flags));
      printNotice(noResourcesMessage(targets, flags));
    }
    const runOne = async (info: ResourceInfo): Promise<void> => {
      if (!isSupported(info)) {
        const hint = `That works for: ${operation.kinds.join(', ')}.`;
        throw new LxpodError('unsupported', `${qualifiedName(info.object)} cannot be ${operation.verb}`, { hint });
      }
      const result = await operation.run(info, api);
      if (result) printResult(result.object, result.outcome);
    };
    for (const info of found) await runOne(info).catch(reportError);
  });
}
