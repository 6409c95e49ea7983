import { LxpodError } from '../../base/errors.ts';
import type { SandboxConfig } from '../config.ts';
import { step, type Step, when } from '../shim/steps.ts';

/** The paths below /proc/sys that are namespaced. Any other sysctl affects the whole host. */
const NAMESPACED_SYSCTLS = [
  { pattern: /^net\//, sharedIf: 'hostNetwork' },
  { pattern: /^kernel\/domainname$/, sharedIf: 'hostNetwork' },
  { pattern: /^(kernel\/(shm\w+|msg\w+|sem|sem_next_id)$|fs\/mqueue\/)/, sharedIf: 'hostIpc' },
] as const;

/** Returns the steps that set a Pod's sysctls, targeting its pause process. Throws if one would affect the host. */
export function sysctlSteps(config: SandboxConfig): Step[] {
  const writes = Object.entries(config.sysctls ?? {}).map(([name, value]) => {
    const path = sysctlPath(name);
    const kind = NAMESPACED_SYSCTLS.find(({ pattern }) => pattern.test(path));
    if (!kind || !/^[\w-]+(\/[\w-][\w.-]*)+$/.test(path)) {
      throw new LxpodError('invalid', `the sysctl ${name} is not one that a Pod has for itself`);
    }
    if (config[kind.sharedIf])
      throw new LxpodError('invalid', `with ${kind.sharedIf}, the sysctl ${name} would change the host`);
    return step.write(`/proc/sys/${path}`, value);
  });
  return when(
    writes.length > 0,
    step.enter('net', 'ipc', 'uts'),
    ...when(config.idMap, step.enterUserNamespace()),
    ...writes,
  );
}

/** Whichever of `.` and `/` comes first is the separator. The other stands for a dot, as in the interface `eth0.1`. */
function sysctlPath(name: string): string {
  return /^[^.]*\//.test(name) ? name : name.replace(/[./]/g, (separator) => (separator === '.' ? '/' : '.'));
}
