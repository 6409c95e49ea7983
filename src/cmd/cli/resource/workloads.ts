import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { DRY_RUN_SUFFIX, type DryRunStrategy } from '../flags.ts';
import { printLine, printNotice, reportError } from '../messages.ts';
import { getPrinter, qualifiedName } from '../printers/printers.ts';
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

/** What has become of an object, such as `scaled`. */
export interface OperationResult {
  readonly object: KubeObject;
  readonly outcome: string;
}

export interface WorkloadOperation {
  /** As in "cannot be scaled". */
  readonly verb: string;
  readonly kinds: readonly string[];
  /** Whether a type alone is refused, instead of meaning all its objects. */
  readonly requiresNameOrSelector?: boolean;
  readonly run: (found: ResourceInfo, api: Connection) => Promise<OperationResult | void>;
}

export const ROLLOUT_KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];

/** Does the work for each chosen object. One that fails doesn't keep the others from their turn. */
export async function forEachWorkload(
  args: readonly string[],
  flags: WorkloadFlags,
  operation: WorkloadOperation,
): Promise<void> {
  const print = flags.output ? await getPrinter(flags.output) : undefined;
  const isSupported = ({ resource }: Pick<ResourceInfo, 'resource'>): boolean =>
    operation.kinds.includes(resource.type.kind);
  await withApi(async (api) => {
    const named = await resolveTargets(api, args, flags);
    if (operation.requiresNameOrSelector) requireNameOrSelector(named, flags);
    // A manifest holds a workload's Services and ConfigMaps too.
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
      if (result && print) process.stdout.write(print(result.object));
      else if (result)
        printLine(`${qualifiedName(result.object)} ${result.outcome}${DRY_RUN_SUFFIX[flags.dryRun ?? 'none']}`);
    };
    for (const info of found) await runOne(info).catch(reportError);
  });
}
