import { type Command, Option } from 'commander';
import { hasCode, LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import { evaluate, parsePath, textOf } from '../../client/jsonpath.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { addApiCommand, addSelectorFlags, allOption, collect, outputOption, parseDurationFlag } from '../cli/flags.ts';
import { reportError } from '../cli/messages.ts';
import { getResultPrinter, type ResultFlags } from '../cli/printers/printers.ts';
import { type BuilderFlags, type ResourceInfo, withSelection } from '../cli/resource/builder.ts';
import { waitForDeletion, waitForObjects } from '../cli/resource/wait.ts';

const CONDITION_FORMS = "create, delete, condition=TYPE[=STATUS] or jsonpath='{PATH}'[=VALUE]";

export function register(program: Command): void {
  const command = addApiCommand(program, 'wait', [
    'pod/web --for=condition=Ready',
    "pod/job --for=jsonpath='{.status.phase}'=Succeeded --timeout=5m",
    'pods -l app=web --for=delete',
  ]);
  const timeout = new Option('--timeout <duration>', 'give up after this long; 0 checks once, and -1s waits a week');
  addSelectorFlags(command)
    .description('Wait until objects meet a condition.')
    .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
    .requiredOption('--for <condition>', `${CONDITION_FORMS} (repeatable)`, collect)
    .addOption(allOption())
    .addOption(timeout.argParser(parseDurationFlag).default(30_000, '30s'))
    .addOption(outputOption())
    .action(wait);
}

interface WaitFlags extends BuilderFlags, ResultFlags {
  readonly for: readonly string[];
  readonly timeout: number;
}

type Condition = (object: KubeObject) => boolean;

interface WithConditions extends KubeObject {
  status?: {
    observedGeneration?: number;
    conditions?: { type: string; status: string; observedGeneration?: number }[];
  };
}

const WEEK_MS = 7 * 24 * 3_600_000;

async function wait(args: readonly string[], flags: WaitFlags): Promise<void> {
  const wants = (word: string): boolean => flags.for.some((text) => text.toLowerCase() === word);
  const conditions = flags.for.filter((text) => !/^(create|delete)$/i.test(text)).map(parseCondition);
  const passes = (object: KubeObject): boolean => conditions.every((test) => test(object));
  const printResult = await getResultPrinter(flags);
  await withSelection(args, { ...flags, ignoreNotFound: wants('delete') }, async (selection) => {
    const deadline = monotonicNow() + (flags.timeout < 0 ? WEEK_MS : flags.timeout);
    const { targets } = selection.requireNameOrSelector();
    for (const target of wants('create') ? targets : [])
      await waitForObjects({ ...target, deadline }, (now) => now.length > 0);
    const found = await selection.fetch();
    if (found.length === 0 && !wants('delete') && !process.exitCode) {
      throw new LxpodError('not-found', 'no matching resources found');
    }
    const waitForOne = async (info: ResourceInfo): Promise<void> => {
      const changed = passes(info.object) ? [] : await waitForObjects({ ...info, deadline }, (now) => now.some(passes));
      const met = changed[0] ?? info.object;
      if (wants('delete')) await waitForDeletion(info.resource, met, deadline);
      printResult(met, 'condition met');
    };
    for (const info of found) await waitForOne(info).catch(reportError);
  });
}

function parseCondition(text: string): Condition {
  const [, type, status = 'True'] = /^condition=([^=]+)(?:=(.+))?$/is.exec(text) ?? [];
  if (type) return (object) => hasCondition(object, type, status);
  // The `==` of a JSONPath filter is inside brackets, so it is not taken for the `=` before the value.
  const [, path, value] = /^jsonpath=(\{.*?\}|(?:\[[^\]]*\]|[^=[])+)(?:=(.+))?$/s.exec(text) ?? [];
  if (path) return hasValue(path, value?.replace(/^(['"])(.*)\1$/s, '$2'));
  throw new LxpodError('usage', `unrecognized condition: "${text}"`, { hint: `--for takes ${CONDITION_FORMS}.` });
}

/** A condition counts only if it was observed at the object's current generation. */
function hasCondition({ metadata, status }: WithConditions, type: string, wanted: string): boolean {
  const condition = status?.conditions?.find((candidate) => candidate.type.toLowerCase() === type.toLowerCase());
  const observed = condition?.observedGeneration ?? status?.observedGeneration ?? Infinity;
  return condition?.status.toLowerCase() === wanted.toLowerCase() && observed >= (metadata?.generation ?? 0);
}

function hasValue(pathText: string, wanted: string | undefined): Condition {
  const path = parsePath(pathText);
  return (object) => {
    let values: unknown[];
    try {
      values = evaluate(path, object);
    } catch (error) {
      // The path's index may be out of range only for now.
      if (hasCode(error, 'not-found')) return false;
      throw error;
    }
    const [value] = values;
    if (value == null || wanted === undefined) return value != null;
    if (values.length > 1) throw new LxpodError('invalid', `${pathText} matches more than one value`);
    if (typeof value === 'object')
      throw new LxpodError('invalid', `${pathText} leads to a map or a list, not to a value`);
    return textOf(value).trim() === wanted.trim();
  };
}
