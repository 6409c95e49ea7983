import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/kinds.ts';
import { DRY_RUN_SUFFIX, type DryRunStrategy } from '../flags.ts';
import { printNotice, reportError, printLine } from '../messages.ts';
import { getPrinter, qualifiedName } from '../printers/printers.ts';
import {
  fetchObjects,
  resolveTargets,
  type ResourceInfo,
  noResourcesMessage,
  requireNameOrSelector,
  type BuilderFlags,
} from './builder.ts';
import { type Connection, withApi } from './connect.ts';

export interface WorkloadFlags extends BuilderFlags {
  readonly output?: string;
  readonly dryRun?: DryRunStrategy;
}

/** What has become of an object, such as `scaled`. */
export interface Result {
  readonly object: KubeObject;
  readonly outcome: string;
}

export interface Work {
  /** As in "cannot be scaled". */
  readonly verb: string;
  readonly kinds: readonly string[];
  /** Whether a type alone is refused, instead of meaning all its objects. */
  readonly needsChoice?: boolean;
  readonly run: (found: ResourceInfo, api: Connection) => Promise<Result | void>;
}

export const ROLLED_KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];

/** Does the work for each chosen object. One that fails doesn't keep the others from their turn. */
export async function forEachWorkload(args: readonly string[], flags: WorkloadFlags, work: Work): Promise<void> {
  const format = flags.output ? await getPrinter(flags.output) : undefined;
  const fits = ({ resource }: Pick<ResourceInfo, 'resource'>): boolean => work.kinds.includes(resource.type.kind);
  await withApi(async (api) => {
    const named = await resolveTargets(api, args, flags);
    if (work.needsChoice) requireNameOrSelector(named, flags);
    // A manifest holds a workload's Services and ConfigMaps too.
    const targets = flags.filename && named.some(fits) ? named.filter(fits) : named;
    const found = await fetchObjects(api, targets, flags);
    if (found.length === 0 && !process.exitCode) {
      if (work.needsChoice) throw new LxpodError('not-found', noResourcesMessage(targets, flags));
      printNotice(noResourcesMessage(targets, flags));
    }
    const runOne = async (one: ResourceInfo): Promise<void> => {
      if (!fits(one)) {
        const hint = `That works for: ${work.kinds.join(', ')}.`;
        throw new LxpodError('unsupported', `${qualifiedName(one.object)} cannot be ${work.verb}`, { hint });
      }
      const result = await work.run(one, api);
      if (result && format) process.stdout.write(format(result.object));
      else if (result)
        printLine(`${qualifiedName(result.object)} ${result.outcome}${DRY_RUN_SUFFIX[flags.dryRun ?? 'none']}`);
    };
    for (const one of found) await runOne(one).catch(reportError);
  });
}
