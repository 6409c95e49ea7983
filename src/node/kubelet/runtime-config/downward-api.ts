// The downward API: resolves a `fieldRef` or a `resourceFieldRef`, for a variable or for a file in a volume.
import { LxpodError } from '../../../base/errors.ts';
import { GO_ESCAPES } from '../../../base/text.ts';
import { parseAmount, parseAmounts, containerLimits } from '../../pod/resources.ts';
import { findContainer, type StoredPod } from '../../pod/spec.ts';
import type { LocalNode } from '../host/local-node.ts';

export interface DownwardSource {
  readonly fieldRef?: { readonly fieldPath: string };
  readonly resourceFieldRef?: { readonly containerName?: string; readonly resource: string; readonly divisor?: string };
}

export interface DownwardContext {
  readonly pod: StoredPod;
  readonly node: LocalNode;
  readonly podIps?: readonly string[];
  /** The container to use if a `resourceFieldRef` names none. */
  readonly container?: string;
}

export function resolveDownwardValue({ fieldRef, resourceFieldRef }: DownwardSource, context: DownwardContext): string {
  return resourceFieldRef ? resourceValue(resourceFieldRef, context) : fieldValue(fieldRef?.fieldPath ?? '', context);
}

function fieldValue(path: string, { pod: { metadata, spec }, node, podIps = [] }: DownwardContext): string {
  const [, map, key] = /^metadata\.(labels|annotations)(?:\['(.*)'\])?$/s.exec(path) ?? [];
  if (map) {
    const entries = Object.entries((map === 'labels' ? metadata.labels : metadata.annotations) ?? {});
    if (key !== undefined) return entries.find(([name]) => name === key)?.[1] ?? '';
    const sorted = entries.sort(([a], [b]) => (a < b ? -1 : 1));
    return sorted.map(([name, value]) => `${name}=${goQuote(value)}`).join('\n');
  }
  const values: Record<string, string> = {
    'metadata.name': metadata.name,
    'metadata.namespace': metadata.namespace,
    'metadata.uid': metadata.uid,
    'spec.nodeName': node.name,
    'spec.host': node.name,
    'spec.serviceAccountName': spec.serviceAccountName || 'default',
    'status.hostIP': node.ips[0] ?? '',
    'status.hostIPs': node.ips.join(','),
    'status.podIP': podIps[0] ?? '',
    'status.podIPs': podIps.join(','),
  };
  const value = values[path];
  if (value === undefined) throw new LxpodError('invalid', `unsupported fieldPath: ${path}`);
  return value;
}

function resourceValue(source: NonNullable<DownwardSource['resourceFieldRef']>, context: DownwardContext): string {
  const name = source.containerName || context.container || '';
  const spec = findContainer(context.pod, name)?.spec;
  if (!spec) throw new LxpodError('invalid', `container ${name} not found`);
  const [side, resource = ''] = source.resource.split(/\.(.*)/);
  const amount =
    side === 'requests'
      ? parseAmounts(spec.resources?.requests)[resource]
      : (containerLimits(context.pod, spec)[resource] ?? context.node.capacity[resource]);
  const divisor = parseAmount(resource, source.divisor ?? '0') || parseAmount(resource, '1');
  return String(Math.ceil((amount ?? 0) / divisor));
}

/** Quotes like Go's `%q`, which is the format that readers of these files expect. */
function goQuote(text: string): string {
  const escaped = text.replace(/["\\]|[^ \p{L}\p{M}\p{N}\p{P}\p{S}]/gu, (char) => {
    const code = char.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return GO_ESCAPES.get(char) ?? `\\${letter}${code.toString(16).padStart(digits, '0')}`;
  });
  return `"${escaped}"`;
}
