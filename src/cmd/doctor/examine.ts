import { LxpodError, messageOf } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { localBridge } from '../../runtime/cni/bridge.ts';
import type { EngineKind } from '../../runtime/engine/discover.ts';
import { checkEngine, checkStart, checkStoragePool, checkSubordinateIds } from './engine.ts';
import { fail, type Finding, skip, type Verdict } from './finding.ts';
import { checkFirewall } from './firewall.ts';
import { checkAppArmor, checkDiskSpace, checkKernel, checkOverlay, checkProgram, checkRoot, PROGRAMS } from './host.ts';
import { checkPlugins, checkRange } from './network.ts';
import { selfTest } from './self-test.ts';

export interface Examination {
  readonly paths: Paths;
  readonly engineKind?: EngineKind;
}

/** Checks the machine, and yields each finding as soon as it is known. */
export async function* examine({ paths, engineKind }: Examination): AsyncGenerator<Finding> {
  let failed = false;
  async function run(check: string, work: () => Verdict | Promise<Verdict>): Promise<Finding> {
    let verdict: Verdict;
    try {
      verdict = await work();
    } catch (error) {
      const hint = error instanceof LxpodError && !error.hint?.includes('doctor') ? error.hint : undefined;
      verdict = fail([messageOf(error), ...(hint ? [hint] : [])].join('\n'));
    }
    failed ||= verdict.status === 'fail';
    return { check, ...verdict };
  }
  const isRoot = checkRoot().status === 'ok';
  const asRoot = (work: () => Promise<Verdict>) => () => (isRoot ? work() : skip('needs root'));

  yield await run('root', checkRoot);
  yield await run('kernel', checkKernel);
  const { engine, verdict } = await checkEngine(engineKind);
  yield await run('engine', () => verdict);
  yield await run('storage pool', () => (engine ? checkStoragePool(engine) : skip('needs an engine')));
  yield await run('subordinate IDs', () => (engine ? checkSubordinateIds(engine) : skip('needs an engine')));
  yield await run(
    'overlayfs',
    asRoot(() => checkOverlay(paths.state)),
  );
  yield await run('disk space', () => checkDiskSpace(paths.state));
  for (const program of PROGRAMS) yield await run(program.name, () => checkProgram(program));
  yield await run('AppArmor', checkAppArmor);
  yield await run('CNI plugins', checkPlugins);
  yield await run('address range', () => checkRange(localBridge()));
  yield await run(
    'firewall',
    asRoot(() => checkFirewall(localBridge())),
  );
  yield await run('self-test', () => (engine && !failed ? selfTest(paths, engine) : skip('mend the above first')));
  yield await run('start', () => (engine && isRoot ? checkStart(paths, engine) : skip('needs root and an engine')));
}
