import type { ConfigMap, Secret } from '../../../kube/types/kinds.ts';
import type { ObjectLookup } from '../volumes/types.ts';
import type { ObjectSource } from './types.ts';

/** Looks objects up for one Pod, and tells when one that was asked for changes, whether it was there or not. */
export class ReferencedObjects implements ObjectLookup {
  readonly close: () => void;
  readonly #lookup: ObjectLookup;
  readonly #referenced = { configMap: new Set<string>(), secret: new Set<string>() };

  constructor(source: ObjectSource, namespace: string, onChange: () => void) {
    this.#lookup = source.inNamespace(namespace);
    this.close = source.subscribe((changed) => {
      if (changed.namespace === namespace && this.#referenced[changed.kind].has(changed.name)) onChange();
    });
  }

  configMap(name: string): Promise<ConfigMap | undefined> {
    this.#referenced.configMap.add(name);
    return this.#lookup.configMap(name);
  }

  secret(name: string): Promise<Secret | undefined> {
    this.#referenced.secret.add(name);
    return this.#lookup.secret(name);
  }
}
