// `lxpod run`: what it has to do with the terminal and the process. The rest is in pod/run.
import { constants } from 'node:os';
import { join } from 'node:path';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { type Paths, pathsFromEnv } from '../../../base/host/paths.ts';
import { isInAdmissionScope } from '../../../base/state/admission-scope.ts';
import { checkPaths } from '../../../kube/manifest/check.ts';
import { type Diagnostic, hasErrors } from '../../../kube/manifest/diagnostic.ts';
import { renderDiagnostics } from '../../../kube/manifest/report.ts';
import { inspectNode, type LocalNode, readNodeSettings } from '../../../node/kubelet/host/local-node.ts';
import { DEFAULT_ROTATION } from '../../../node/kubelet/logs/files.ts';
import { localNetwork } from '../../../runtime/cni/networks.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { openImages } from '../../../runtime/image/open.ts';
import type { PullProgress } from '../../../runtime/images.ts';
import { openRuntime } from '../../../runtime/service/open.ts';
import { ADDON_KINDS } from '../../cli/addon-kinds.ts';
import { createProgressBar, type ProgressBar } from '../../cli/printers/progress.ts';
import { formatError } from '../../cli/program.ts';
import { withPolicies } from '../policy/with-policies.ts';
import { type Inputs, inputsOf, missedTokens, runsInProcess } from './direct-admission.ts';
import { Foreground } from './direct-backend.ts';
import { newScopeName, removeScope, sweepScopes } from './direct-scope.ts';
import { Output } from './output.ts';
import { hasKilledRuns } from './run-locks.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** With nobody left to read it, a container's output would only fill the disk. */
const GRACE_WITHOUT_READER_MS = 2000;
const KILL_TIMEOUT_MS = 10_000;

/** Returns the exit code. */
export async function runFiles(
  files: readonly string[],
  engine: Promise<Engine>,
  policies?: readonly string[],
): Promise<number> {
  const paths = pathsFromEnv();
  const checked = await withPolicies(await checkPaths(files, { addonKinds: ADDON_KINDS }), policies);
  // An object of an unknown kind would be left out.
  const findings = checked.diagnostics.map((each): Diagnostic =>
    each.rule === 'UnknownKind' ? { ...each, severity: 'error' } : each,
  );
  if (hasErrors(findings)) return report(findings.filter(({ severity }) => severity === 'error'));
  if (process.getuid?.() !== 0) throw new LxpodError('unavailable', 'running Pods needs root', { hint: 'Use sudo.' });
  const namespaces = checked.objects.flatMap(({ object, resource }) =>
    resource.namespaced ? object.metadata?.namespace || 'default' : [],
  );
  // A Pod in this process would never meet the API's policies.
  const needsAdmission = await isInAdmissionScope(join(paths.state, 'api'), namespaces);
  if (needsAdmission || !checked.objects.every(({ object }) => runsInProcess(object))) {
    // The API gives its own warnings about fields and kinds that have no effect, and about Pod Security.
    report(
      findings.filter(
        ({ rule }) => !['ClusterSetting', 'NoEffect', 'Policy/pod-security.kubernetes.io/warn'].includes(rule),
      ),
    );
    return (await import('./api-backend.ts')).runThroughDaemon(checked.objects, paths);
  }
  if (await hasKilledRuns(paths)) await (await import('./api-backend.ts')).sweepRuns(paths);
  const machine = inspectNode(paths.state);
  const inputs = inputsOf(checked.objects, { ...machine, ...(await readNodeSettings(paths)) });
  if (inputs.findings.length > 0) return report(inputs.findings);
  if (inputs.pods.length === 0) throw new LxpodError('invalid', `there is no Pod in ${files.join(', ')}`);
  report([...findings.filter(({ rule }) => rule !== 'ClusterSetting'), ...missedTokens(checked.objects)]);
  return run(inputs, { paths, machine, engine: await engine });
}

function report(findings: readonly Diagnostic[]): number {
  if (findings.length > 0)
    process.stderr.write(renderDiagnostics(findings, { color: process.stderr.isTTY && process.stderr.hasColors() }));
  return 1;
}

async function run(
  { pods, objects }: Inputs,
  place: { paths: Paths; machine: LocalNode; engine: Engine },
): Promise<number> {
  const { paths, machine, engine } = place;
  const bars = new PullBars();
  const say = (what: unknown): void => {
    bars.clear();
    process.stderr.write(formatError('lxpod', what));
  };
  const scope = newScopeName();
  const options = {
    scope,
    paths,
    engine,
    images: openImages({ paths, engine }),
    network: localNetwork(paths),
    onWarning: say,
  };

  let foreground: Foreground | undefined;
  let interruption: keyof typeof constants.signals | undefined;
  const interrupt = (signal: (typeof SIGNALS)[number]): void => {
    // A terminal that closes sends SIGHUP twice.
    if (interruption && signal !== 'SIGHUP') {
      foreground?.kill();
      // If the engine hangs, a further signal ends the process, and the next run cleans up.
      setTimeout(stopListening, KILL_TIMEOUT_MS).unref();
    } else foreground?.stop();
    if (!interruption && process.stderr.isTTY) say('stopping; a second Ctrl-C kills');
    interruption ??= signal;
  };
  const stopListening = (): void => SIGNALS.forEach((signal) => process.off(signal, interrupt));
  for (const signal of SIGNALS) process.on(signal, interrupt);
  let brokenOutput: Error | undefined;
  const output = new Output(process, (error) => {
    brokenOutput ??= error;
    if (!interruption) foreground?.stop(GRACE_WITHOUT_READER_MS);
  });

  // A killed run's Pods may hold what these need, such as a host port.
  const [runtime] = await Promise.all([openRuntime(options), sweepScopes(options)]);
  try {
    const rotation = { ...DEFAULT_ROTATION, keepsUnread: true };
    const host = { scope, runtime, paths, node: machine, objects, logRotation: rotation, onWarning: say };
    foreground = new Foreground({
      host,
      pods,
      output,
      onNote: say,
      onPull: (image, progress) => bars.show(image, progress),
    });
    if (interruption) foreground.stop();
    const { code, isComplete } = await foreground.run();
    if (brokenOutput && !interruption) {
      if (hasCode(brokenOutput, 'EPIPE')) return 128 + constants.signals.SIGPIPE;
      throw new LxpodError('failed', `cannot write the output: ${errorMessage(brokenOutput)}`, { cause: brokenOutput });
    }
    return code || (interruption && !isComplete ? 128 + constants.signals[interruption] : 0);
  } finally {
    bars.clear();
    await removeScope({ runtime, paths, scope });
    // Output that nobody takes keeps the process alive, and a further Ctrl-C must end it.
    stopListening();
  }
}

class PullBars {
  readonly #bars = new Map<string, ProgressBar>();

  /** With no progress, the image's bar goes. */
  show(image: string, progress: PullProgress | undefined): void {
    const bar = this.#bars.get(image) ?? createProgressBar(image);
    this.#bars.set(image, bar);
    if (progress) bar.update(progress);
    else bar.done();
  }

  clear(): void {
    for (const bar of this.#bars.values()) bar.done();
  }
}
