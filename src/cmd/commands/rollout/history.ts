import { LxpodError } from '../../../base/errors.ts';
import { printLine } from '../../cli/messages.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import { listRevisions, type Revision } from '../../cli/resource/owned.ts';
import { forEachWorkload, ROLLOUT_KINDS, type WorkloadFlags } from '../../cli/resource/workloads.ts';
import { render, type Row } from '../describe/layout.ts';
import { describeTemplate } from '../describe/pod.ts';

interface HistoryFlags extends WorkloadFlags {
  readonly revision?: number;
}

const CHANGE_CAUSE = 'kubernetes.io/change-cause';

export function rolloutHistory(args: readonly string[], flags: HistoryFlags): Promise<void> {
  return forEachWorkload(args, flags, {
    verb: 'rolled out',
    kinds: ROLLOUT_KINDS,
    async run({ object }, { client }) {
      const revisions = await listRevisions(client, object);
      const chosen = flags.revision ? findRevision(revisions, flags.revision) : undefined;
      if (flags.output) return { object: chosen?.object ?? object, outcome: '' };
      printLine(`${qualifiedName(object)} ${chosen ? `with revision #${chosen.number}` : ''}`);
      printLine(render(chosen ? describeTemplate(chosen.template) : table(revisions)));
      return undefined;
    },
  });
}

export function findRevision(revisions: readonly Revision[], number: number): Revision {
  const revision = revisions.find((each) => each.number === number);
  if (revision) return revision;
  const hint = `It has: ${revisions.map((each) => each.number).join(', ') || 'none'}`;
  throw new LxpodError('not-found', `unable to find specified revision ${number} in history`, { hint });
}

function table(revisions: readonly Revision[]): Row[] {
  if (revisions.length === 0) return [['No rollout history found.']];
  const causeOf = ({ object }: Revision): string => object.metadata?.annotations?.[CHANGE_CAUSE] ?? '<none>';
  return [['REVISION', 'CHANGE-CAUSE'], ...revisions.map((each) => [String(each.number), causeOf(each)])];
}
