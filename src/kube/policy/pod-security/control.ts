// What the controls of the Pod Security Standards are built from.
import { getOwn, isNumber, isObject } from '../../../base/json.ts';

/** Identifies the container that a field belongs to. */
export interface ContainerName {
  name: string;
  image: string;
}

/**
 * A field of a Pod, which may be unset. It accepts any JSON, because policy tests use objects that were never
 * validated.
 */
export class PodField {
  readonly value: unknown;
  /** The field's path, such as `spec.containers[0].securityContext`. */
  readonly field: string;
  readonly container: ContainerName | undefined;

  constructor(value: unknown, field = '', container?: ContainerName) {
    this.value = value ?? undefined;
    this.field = field;
    this.container = container;
  }

  at(...keys: string[]): PodField {
    const value = keys.reduce((parent, key) => (isObject(parent) ? getOwn(parent, key) : undefined), this.value);
    return new PodField(value, (this.field ? [this.field, ...keys] : keys).join('.'), this.container);
  }

  items(): PodField[] {
    const items: unknown[] = Array.isArray(this.value) ? this.value : [];
    return items.map((item, index) => new PodField(item, `${this.field}[${index}]`, this.container));
  }

  keys(): string[] {
    return isObject(this.value) ? Object.keys(this.value).filter((key) => this.at(key).value !== undefined) : [];
  }

  /** The value as a string, or '' if it is not a scalar. */
  get text(): string {
    const { value } = this;
    return typeof value === 'string' || isNumber(value) || typeof value === 'boolean' ? String(value) : '';
  }
}

/** The parts of a Pod that the controls look at. */
export interface PodView {
  spec: PodField;
  containers: PodField[];
  /** The containers' security contexts. */
  contexts: PodField[];
  /** The Pod's own security context. */
  podContext: PodField;
  annotations: (prefix: string) => PodField[];
  /** The minor version of Kubernetes whose standard applies. */
  minor: number;
}

export function toPodView(pod: unknown, minor: number): PodView {
  const root = new PodField(pod);
  const spec = root.at('spec');
  const containers = ['initContainers', 'containers', 'ephemeralContainers']
    .flatMap((list) => spec.at(list).items())
    .map((each) => new PodField(each.value, each.field, { name: each.at('name').text, image: each.at('image').text }));
  const annotations = root.at('metadata', 'annotations');
  return {
    spec,
    containers,
    contexts: containers.map((container) => container.at('securityContext')),
    podContext: spec.at('securityContext'),
    annotations: (prefix) =>
      annotations
        .keys()
        .filter((key) => key.startsWith(prefix))
        .map((key) => new PodField(annotations.at(key).value, `${annotations.field}[${key}]`)),
    minor,
  };
}

/** A field that violates a control. */
export interface Breach {
  place: PodField;
  /** The forbidden values, if they differ from the field's own value. */
  values?: string[];
  /** The value that the field must have, if the violation is that it lacks it. */
  requiredValue?: string;
}

/** One row of a standard's table of controls. */
export interface Control {
  /** The name in the standards' table, which Kyverno's exclusions also use. */
  name: string;
  /** The name in kube-apiserver's error messages. */
  reason: string;
  /** The first minor version of Kubernetes that has this control. */
  since?: number;
  find(pod: PodView): Breach[];
}

/** Returns the fields that are set to a value outside `allowed`. */
export function findDisallowed(places: readonly PodField[], allowed: readonly unknown[]): Breach[] {
  return places.filter(({ value }) => value !== undefined && !allowed.includes(value)).map((place) => ({ place }));
}

/** Returns the same field from the Pod's security context and from each container's. */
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
