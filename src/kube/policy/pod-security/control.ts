import type { PodField, PodView } from './place.ts';

/** A place that breaks a control. */
export interface Breach {
  place: PodField;
  /** The forbidden values, where they are not simply the place's own. */
  values?: string[];
  /** What the place must hold, where the fault is that it doesn't. */
  requiredValue?: string;
}

export interface Control {
  /** As the standards' table and Kyverno's exclusions name it. */
  name: string;
  /** As the API server's refusals name it. */
  reason: string;
  /** The first minor version of Kubernetes that has it. */
  since?: number;
  find(pod: PodView): Breach[];
}

/** The places that are set, to a value that is not among those allowed. */
export function findDisallowed(places: readonly PodField[], allowed: readonly unknown[]): Breach[] {
  return places.filter(({ value }) => value !== undefined && !allowed.includes(value)).map((place) => ({ place }));
}

/** One field of the Pod's security context, and of each container's. */
export function securityContextFields({ podContext, contexts }: PodView, ...keys: string[]): PodField[] {
  return [podContext, ...contexts].map((context) => context.at(...keys));
}

export function findAddedCapabilities({ contexts }: PodView, allowed: readonly string[]): Breach[] {
  return contexts.flatMap((context) => {
    const place = context.at('capabilities', 'add');
    const values = place.items().flatMap(({ text }) => (allowed.includes(text) ? [] : [text]));
    return values.length > 0 ? [{ place, values }] : [];
  });
}

export const CONFINED = ['RuntimeDefault', 'Localhost'];
