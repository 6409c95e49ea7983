import { LxpodError } from '../../base/errors.ts';

/** A Pod without a RuntimeClass has the empty name. `runc` is what a stock node calls its default handler. */
const BUILT_IN_HANDLERS = ['', 'lxpod', 'lxe', 'runc'];

const FEATURES = { recursiveReadOnlyMounts: true, userNamespaces: true };

/** Lists the handlers that a RuntimeClass may name. All of them run a Pod in the same way. */
function listRuntimeHandlers(): string[] {
  const added = process.env.LXPOD_RUNTIME_HANDLERS?.split(',').map((name) => name.trim()) ?? [];
  return [...new Set([...BUILT_IN_HANDLERS, ...added])];
}

/** Describes the handlers for CRI's status and for the Node's. */
export function describeRuntimeHandlers(): { name: string; features: typeof FEATURES }[] {
  return listRuntimeHandlers().map((name) => ({ name, features: FEATURES }));
}

/** An unknown handler may stand for stronger isolation, such as a virtual machine, so its Pod must not run. */
export function validateRuntimeHandler(handler = ''): void {
  if (listRuntimeHandlers().includes(handler)) return;
  throw new LxpodError('invalid', `there is no runtime handler called ${JSON.stringify(handler)}`, {
    hint: 'Name lxpod in the RuntimeClass, or leave the class out.',
  });
}
