import type { Budget } from '../../disruption/budget.ts';
import type { Strategy } from './behaviour.ts';
import { AGE, NAME } from './columns.ts';

export const BUDGET: Strategy<Budget> = {
  hasGeneration: true,
  columns: [
    NAME,
    { name: 'Min Available', cell: ({ spec }) => String(spec?.minAvailable ?? 'N/A') },
    { name: 'Max Unavailable', cell: ({ spec }) => String(spec?.maxUnavailable ?? 'N/A') },
    { name: 'Allowed Disruptions', type: 'integer', cell: ({ status }) => status?.disruptionsAllowed ?? 0 },
    AGE,
  ],
};
