// The loop that `scale` and the `rollout` commands share.
import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { reportError } from '../messages.ts';
import { getResultPrinter, qualifiedName, type ResultFlags } from '../printers/printers.ts';
import { type BuilderFlags, noResourcesMessage, type ResourceInfo, type Target, withSelection } from './builder.ts';

/** An object after an operation, and the word for what happened to it, such as `scaled`. */
export interface OperationResult {
  readonly object: KubeObject;
  readonly outcome: string;
}

export interface WorkloadOperation<Flags> {
  /** The past participle for error messages, as in "cannot be scaled". */
  readonly verb: string;
  readonly kinds: readonly string[];
  /** If true, a type alone is refused. Otherwise it means all objects of the type. */
  readonly requiresName?: boolean;
  readonly run: (info: ResourceInfo, flags: Flags) => Promise<OperationResult | void>;
}

/** Runs the operation on each selected workload. A failure is reported, and the other workloads are still processed. */
export async function forEachWorkload<Flags extends BuilderFlags & ResultFlags>(
  args: readonly string[],
  flags: Flags,
  { verb, kinds, requiresName, run }: WorkloadOperation<Flags>,
): Promise<void> {
  const printResult = await getResultPrinter(flags);
  const isSupported = ({ resource }: Target): boolean => kinds.includes(resource.type.kind);
  const runOne = async (info: ResourceInfo): Promise<void> => {
    if (!isSupported(info)) {
      const hint = `That works for: ${kinds.join(', ')}.`;
      throw new LxpodError('unsupported', `${qualifiedName(info.object)} cannot be ${verb}`, { hint });
    }
    const result = await run(info, flags);
    if (result) printResult(result.object, result.outcome);
  };
  await withSelection(args, flags, async (selection) => {
    const { targets } = requiresName ? selection.requireNameOrSelector() : selection;
    // A manifest may hold a workload's Services and ConfigMaps too, which are skipped.
    const found = await selection.fetch(
      flags.filename && targets.some(isSupported) ? targets.filter(isSupported) : targets,
    );
    if (found.length === 0 && requiresName && !process.exitCode)
      throw new LxpodError('not-found', noResourcesMessage(targets, flags));
    if (found.length === 0) selection.reportEmpty();
    for (const info of found) await runOne(info).catch(reportError);
  });
}
