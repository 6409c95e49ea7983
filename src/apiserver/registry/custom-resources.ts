import { isDeepStrictEqual } from 'node:util';
import { type AddonKind, addonResources, crdResources } from '../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { CRDS } from '../../kube/types/object-key.ts';
import { validateAddonAnnotations } from '../../kube/validation/annotations.ts';
import type { Change } from '../storage/store.ts';
import { WebhookConverter } from './conversion.ts';
import { type Kind, type Kinds, toKind } from './kinds.ts';
import { type Registry, toVersion } from './operation.ts';
import { asAccepted } from './strategies/crd-status.ts';
import { crdStrategy } from './strategies/crd.ts';
import { customResourceStrategy } from './strategies/custom-resource.ts';
import type { Converter } from './strategies/strategy.ts';

type Source = Pick<Registry, 'store' | 'kinds' | 'webhookClient'>;

/** Keeps `kinds` in step with the stored CRDs. A kind is added or removed before the write of its CRD is answered. */
export function serveCustomResources(registry: Source): void {
  const { store, kinds } = registry;
  const crds = kinds.byName(CRDS);
  if (crds) kinds.add(crds, crdStrategy(kinds, store));
  const onChange = ({ before, after }: Partial<Change>): void => {
    const key = (after ?? before)?.key;
    if (key?.resource !== CRDS || kinds.isBuiltIn(key.name)) return;
    const [old, crd] = [before, after].map((entry) => entry && asAccepted(entry.object as CustomResourceDefinition));
    if (!crd) kinds.removeCustom(key.name);
    else if (!isDeepStrictEqual(crd.spec, old?.spec)) serveCrd(registry, crd);
  };
  for (const after of store.entries(CRDS)) onChange({ after });
  store.subscribe(onChange);
}

function serveCrd({ kinds, webhookClient }: Source, crd: CustomResourceDefinition): void {
  const { names, conversion } = crd.spec;
  const versions = crd.spec.versions.toSorted((a, b) => Number(b.storage) - Number(a.storage));
  const plain = versions.flatMap((version) =>
    crdResources({ ...crd, spec: { ...crd.spec, versions: [{ ...version, served: true }] } }).map((resource) => ({
      ...toKind(resource, customResourceStrategy(resource, version)),
      listKind: names.listKind,
    })),
  );
  const [storage] = plain;
  if (!storage) return;
  const converter = conversion?.strategy === 'Webhook' && new WebhookConverter(webhookClient, crd, storage, plain);
  const all = converter ? plain.map((kind) => withConverter(kind, converter)) : plain;
  const served = all.filter((_, index) => versions[index]?.served);
  kinds.addCustom(storage.name, all, served);
}

function withConverter(kind: Kind, converter: Converter): Kind {
  const fromStorage = (object: KubeObject): KubeObject =>
    object.apiVersion === kind.apiVersion ? object : toVersion(kind, object);
  return { ...kind, strategy: { ...kind.strategy, converter, fromStorage } };
}

/** Serves an add-on's kind as a custom resource, but with no CRD object that a user could change or delete. */
export function serveAddonKind(kinds: Kinds, addon: AddonKind): void {
  const hooks = {
    validateFurther: (object: KubeObject) => addon.validate?.(object) ?? [],
    findTypos: (object: KubeObject) => validateAddonAnnotations(object, addon),
    warnings: (object: KubeObject) =>
      (addon.findNoEffectFields?.(object, { oneMachine: true }) ?? []).map(
        ({ field, reason }) => `${field.name}: has no effect: ${reason}`,
      ),
  };
  for (const version of addon.crd().spec.versions) {
    const resource = addonResources(addon).find((each) => each.version === version.name);
    if (resource) kinds.add(resource, { ...customResourceStrategy(resource, version), ...hooks });
  }
}
