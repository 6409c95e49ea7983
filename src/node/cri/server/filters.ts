import type { Labels } from '../../../runtime/config.ts';
import type { Container, Runtime, Sandbox } from '../../../runtime/runtime.ts';
import { toCriContainerState, toCriSandboxState } from '../convert/status.ts';

/** The fields that the filters of CRI's list RPCs have in common. An ID matches as a prefix. */
interface Filter {
  readonly id?: string;
  readonly podSandboxId?: string;
  readonly state?: { readonly state: number };
  readonly labelSelector?: Labels;
}

export function filterSandboxes(runtime: Runtime, filter: Filter = {}): Sandbox[] {
  return runtime.listSandboxes().filter((sandbox) => matches(filter, sandbox, toCriSandboxState(sandbox)));
}

export function filterContainers(runtime: Runtime, filter: Filter = {}): Container[] {
  return runtime
    .listContainers()
    .filter((container) => container.sandboxId.startsWith(filter.podSandboxId ?? ''))
    .filter((container) => matches(filter, container, toCriContainerState(container)));
}

function matches(filter: Filter, { id, config }: Sandbox | Container, state: number): boolean {
  return (
    id.startsWith(filter.id ?? '') &&
    (filter.state?.state ?? state) === state &&
    Object.entries(filter.labelSelector ?? {}).every(([key, value]) => config.labels?.[key] === value)
  );
}
