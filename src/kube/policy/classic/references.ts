import type { Field } from '../../manifest/field.ts';
import { isObject } from '../../manifest/json.ts';
import { isNumber } from '../../manifest/numbers.ts';
import { parseAnchor } from './anchor.ts';

const REFERENCE = /(\\?)\$\(([<>]=?|!|)([^\s()]+)\)/g;

/** Replaces each `$(./../path)` by what the pattern has there. `$(NAME)` is Kubernetes' own, and stays. */
export function resolveReferences(text: string, field: Field, root: Field): string {
  return text.replace(REFERENCE, (written, escape: string, operator: string, path: string) => {
    if (escape) return written.slice(1);
    if (!/^\.{0,2}\//.test(path)) return written;
    const steps = path.startsWith('/')
      ? []
      : field.path.slice(root.path.length).map((step) => parseAnchor(String(step)).key);
    for (const step of path.split('/')) {
      if (step === '..') steps.pop();
      else if (step !== '.' && step !== '') steps.push(step);
    }
    const found = steps.reduce(childOf, root.value);
    if (typeof found === 'string' || isNumber(found)) return `${operator}${found}`;
    // A message may refer to the pattern beside it, and is only less clear without.
    if (field !== root) field.invalid(`${written} leads to no text or number in the pattern`);
    return written;
  });
}

function childOf(parent: unknown, step: string): unknown {
  if (Array.isArray(parent)) return parent[Number(step)];
  return isObject(parent) ? Object.entries(parent).find(([key]) => parseAnchor(key).key === step)?.[1] : undefined;
}
