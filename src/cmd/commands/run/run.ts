// The front end of `lxpod run`. It checks the files, chooses a back end, and owns the signals and the exit code.
import { constants } from 'node:os';
import { join } from 'node:path';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { isInAdmissionScope } from '../../../base/state/admission-scope.ts';
import { BLOCKED_DNS } from '../../../kube/manifest/blocked-dns.ts';
import { checkPaths, type CheckResult } from '../../../kube/manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { printDiagnostics } from '../../cli/diagnostics.ts';
import { withPolicies } from '../policy/with-policies.ts';
import { type Backend, namespaceOf, refuse, type RunContext, type RunResult, runsPods } from './backend.ts';
import { asksForDevices, canRunDirectly } from './direct-admission.ts';
import { DirectBackend } from './direct-backend.ts';
import { Output } from './output.ts';
import { sweepKilledRuns } from './sweep.ts';

type Signal = (typeof SIGNALS)[number];

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** The grace period once the output can't be written. Containers' logs would only fill the disk from then on. */
const BROKEN_OUTPUT_GRACE_MS = 2000;
/** This long after a kill, lxpod stops handling signals, so that a further one ends it even if the engine hangs. */
const KILL_TIMEOUT_MS = 10_000;
/** The API server and its back end give warnings of their own in place of these. */
const RULES_LEFT_TO_API = ['NoEffect', BLOCKED_DNS, 'Policy/pod-security.kubernetes.io/warn'];

/** Runs the objects in `files` to their end, and returns the exit code. */
export async function runFiles(files: string[], engine: Promise<Engine>, policies?: string[]): Promise<number> {
  const { objects, diagnostics } = await checkFiles(files, policies);
  if (hasErrors(diagnostics)) return printErrors(diagnostics);
  const workloads = objects.map(({ object }) => object).filter(runsPods);
  if (workloads.length === 0) {
    const hint = 'A run needs a Pod or a workload. To create other objects alone, use `lxpod apply`.';
    throw new LxpodError('invalid', `there is no Pod in ${files.join(', ')}`, { hint });
  }
  if (process.getuid?.() !== 0) throw new LxpodError('unavailable', 'running Pods needs root', { hint: 'Use sudo.' });

  const context = { objects, engine, paths: pathsFromEnv(), output: new Output(workloads) };
  // A killed run may still hold names or host ports that this one needs.
  const [usesApi] = await Promise.all([
    needsApi(context),
    sweepKilledRuns(context, async (id) => (await import('./api-backend.ts')).removeRunObjects(context, id)),
  ]);
  const backend = usesApi ? new (await import('./api-backend.ts')).ApiBackend(context) : new DirectBackend(context);

  const remaining = diagnostics.filter(({ rule }) => !(usesApi && RULES_LEFT_TO_API.includes(rule)));
  remaining.push(...(await backend.check()));
  if (hasErrors(remaining)) return printErrors(remaining);
  printDiagnostics(remaining);
  return supervise(backend, context.output);
}

/** Checks the files as `lxpod check` does, and adds the rules that hold for every run. */
async function checkFiles(files: readonly string[], policies?: readonly string[]): Promise<CheckResult> {
  const checked = await withPolicies(await checkPaths(files, { addonKinds: ADDON_KINDS }), policies);
  const diagnostics = checked.diagnostics
    .filter(({ rule }) => rule !== 'ClusterSetting')
    // An object of an unknown kind can't be created, and the run must not go on without it.
    .map((each): Diagnostic => (each.rule === 'UnknownKind' ? { ...each, severity: 'error' } : each));
  const seen = new Set<string>();
  for (const each of checked.objects) {
    const { kind, metadata: { name } = {} } = each.object;
    const key = [each.resource.group, kind, namespaceOf(each), name].join('/');
    if (name && seen.has(key)) {
      diagnostics.push(refuse(each, ['metadata', 'name'], `there is already a ${kind} called "${name}"`));
    }
    seen.add(key);
  }
  return { ...checked, diagnostics };
}

/** Pods in a namespace that a stored policy covers go through the API too, because only there is it enforced. */
async function needsApi({ objects, paths }: RunContext): Promise<boolean> {
  const all = objects.map(({ object }) => object);
  if (!all.every(canRunDirectly) || (await asksForDevices(all, paths))) return true;
  const namespaces = objects.flatMap((each) => namespaceOf(each) ?? []);
  return isInAdmissionScope(join(paths.state, 'api'), namespaces);
}

/** Prints only the errors, and returns the exit code. */
function printErrors(diagnostics: readonly Diagnostic[]): number {
  printDiagnostics(diagnostics.filter(({ severity }) => severity === 'error'));
  return 1;
}

/** Runs the back end, stops it on a signal or when the output breaks, and returns the exit code. */
async function supervise(backend: Backend, output: Output): Promise<number> {
  /** The first signal, or the error of a write to the output, whichever came first. */
  let interruption: Signal | Error | undefined;
  let killTimer: NodeJS.Timeout | undefined;
  const stopHandlingSignals = (): void => SIGNALS.forEach((signal) => process.off(signal, onSignal));

  function onSignal(signal: Signal): void {
    if (!interruption) {
      interruption = signal;
      if (process.stderr.isTTY) output.note('stopping; a second Ctrl-C kills');
      return backend.stop();
    }
    // A terminal that closes sends SIGHUP twice.
    if (signal === 'SIGHUP') return;
    backend.kill();
    setTimeout(stopHandlingSignals, KILL_TIMEOUT_MS).unref();
  }

  function onBrokenOutput(error: Error): void {
    if (interruption) return;
    interruption = error;
    backend.stop();
    killTimer = setTimeout(() => backend.kill(), BROKEN_OUTPUT_GRACE_MS).unref();
  }

  for (const signal of SIGNALS) process.on(signal, onSignal);
  void output.broken.then(onBrokenOutput);
  try {
    const result = await backend.run();
    return exitCodeOf(result, interruption);
  } finally {
    clearTimeout(killTimer);
    output.progress.clear();
    // Output that is never read keeps the process alive, and a further Ctrl-C must then end it.
    stopHandlingSignals();
  }
}

function exitCodeOf({ code, wasCutShort }: RunResult, interruption: Signal | Error | undefined): number {
  if (interruption instanceof Error) {
    if (hasCode(interruption, 'EPIPE')) return 128 + constants.signals.SIGPIPE;
    throw new LxpodError('failed', `cannot write the output: ${errorMessage(interruption)}`, { cause: interruption });
  }
  return code || (interruption && wasCutShort ? 128 + constants.signals[interruption] : 0);
}
