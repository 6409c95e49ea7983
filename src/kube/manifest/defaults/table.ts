import { CORE_DEFAULTERS } from './core.ts';
import type { Defaulter } from './defaulter.ts';
import { POD_DEFAULTERS } from './pod.ts';
import { WORKLOAD_DEFAULTERS } from './workloads.ts';

/** The defaults that OpenAPI doesn't state, by the short name of the type that they are for. */
export const DEFAULTERS: Readonly<Record<string, Defaulter>> = {
  ...POD_DEFAULTERS,
  ...WORKLOAD_DEFAULTERS,
  ...CORE_DEFAULTERS,
};
