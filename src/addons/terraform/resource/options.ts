// The resource's arguments that are not part of the Pod: `target_state` and `timeouts`.
import { parseDurationMs } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import { attributeError, type Diagnostic } from '../plugin/provider.ts';
import type { Attribute, Block } from '../plugin/schema.ts';
import { hasUnknown, isUnknown, stringAt, valueAt, type Values } from '../plugin/values.ts';

const PHASES = ['Pending', 'Running', 'Succeeded', 'Failed', 'Unknown'];
const OPERATIONS = ['create', 'update', 'delete'] as const;
type Operation = (typeof OPERATIONS)[number];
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
  const errors = phases
    .filter((phase) => phase === null || (typeof phase === 'string' && !PHASES.includes(phase)))
    .map((phase) => `${formatValue(phase)} is not a phase. Those are ${PHASES.join(', ')}.`)
    .map((detail) => attributeError(['target_state'], 'Invalid target_state', detail));
  for (const operation of OPERATIONS) {
    if (timeoutMs(config, operation) > 0) continue;
    const detail = `${formatValue(timeoutOf(config, operation))} is not a duration such as 30s, 5m or 1h30m.`;
    errors.push(attributeError(['timeouts', operation], `Invalid timeouts.${operation}`, detail));
  }
  return errors;
}

/** Plans the options. Those that only affect creation keep their prior value, so editing them is no change. */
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

export function timeoutOf(values: Values, operation: Operation): string {
  return stringAt(values, 'timeouts', operation) ?? DEFAULT_TIMEOUT;
}

export function timeoutMs(values: Values, operation: Operation): number {
  return parseDurationMs(timeoutOf(values, operation)) ?? NaN;
}
