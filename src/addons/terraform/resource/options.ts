// The resource's settings that are no part of the Pod.
import { formatValue } from '../../../base/json.ts';
import { parseDuration } from '../../../kube/policy/engine/duration.ts';
import type { Diagnostic } from '../plugin/provider.ts';
import type { Attribute, Block } from '../plugin/schema.ts';
import { hasUnknown, isUnknown, stringAt, valueAt, type Values } from '../plugin/values.ts';

const PHASES = ['Pending', 'Running', 'Succeeded', 'Failed', 'Unknown'];
const OPERATIONS = ['create', 'update', 'delete'] as const;
const DEFAULT_TIMEOUT = '5m';
const DEFAULT_TARGET = ['Running'];

const timeout: Attribute = {
  type: 'string',
  mode: 'optional-computed',
  description: `The default is ${DEFAULT_TIMEOUT}.`,
};

export const OPTIONS_SCHEMA = {
  attributes: {
    target_state: {
      type: ['list', 'string'],
      mode: 'optional-computed',
      description: 'The phases of which a new Pod must reach one. The default is Running.',
    },
  },
  blocks: { timeouts: { count: 'group', attributes: { create: timeout, update: timeout, delete: timeout } } },
} satisfies Block;

export function validateOptions(config: Values): Diagnostic[] {
  const phases = Array.isArray(config.target_state) ? config.target_state : [];
  const invalidPhases = phases.filter((each) => each === null || (typeof each === 'string' && !PHASES.includes(each)));
  const invalidTimeouts = OPERATIONS.filter((operation) => !(timeoutMs(config, operation) > 0));
  return [
    ...invalidPhases.map((phase): Diagnostic => {
      const detail = `${formatValue(phase)} is not a phase. Those are ${PHASES.join(', ')}.`;
      return { severity: 'error', summary: 'Invalid target_state', detail, path: ['target_state'] };
    }),
    ...invalidTimeouts.map((operation): Diagnostic => {
      const detail = `${formatValue(timeoutOf(config, operation))} is not a duration such as 30s, 5m or 1h30m.`;
      return { severity: 'error', summary: `Invalid timeouts.${operation}`, detail, path: ['timeouts', operation] };
    }),
  ];
}

/** With their defaults. Those that only creation uses stay as they were, so that changing them changes nothing. */
export function planOptions(config: Values, prior?: Values): Values {
  const planned = (path: string[], fallback: string | string[], earlier?: Values): Values[string] => {
    const [wanted, before] = [valueAt(config, path), valueAt(earlier, path)];
    return before !== null && !hasUnknown(wanted) ? before : (wanted ?? fallback);
  };
  const timeouts = OPERATIONS.map((operation) => [
    operation,
    planned(['timeouts', operation], DEFAULT_TIMEOUT, operation === 'create' ? prior : undefined),
  ]);
  return {
    target_state: planned(['target_state'], DEFAULT_TARGET, prior),
    timeouts: isUnknown(config.timeouts) ? config.timeouts : (Object.fromEntries(timeouts) as Values),
  };
}

export function targetPhases({ target_state: phases }: Values): string[] {
  return Array.isArray(phases) && phases.length > 0 ? (phases as string[]) : DEFAULT_TARGET;
}

export function timeoutOf(values: Values, operation: (typeof OPERATIONS)[number]): string {
  return stringAt(values, 'timeouts', operation) ?? DEFAULT_TIMEOUT;
}

export function timeoutMs(values: Values, operation: (typeof OPERATIONS)[number]): number {
  return Number(parseDuration(timeoutOf(values, operation))) / 1e6;
}
