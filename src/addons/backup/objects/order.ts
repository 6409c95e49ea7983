// The order in which a backup's objects are created.
import { DEFAULT_INGRESS_CLASS_ANNOTATION } from '../../../kube/admission/mutations.ts';
import { groupOf } from '../../../kube/types/group-version.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { PRIORITY_CLASS_TYPE, type PriorityClass } from '../../../kube/types/scheduling.ts';
import type { RestoreItem } from './create.ts';
import { CRD_TYPE, groupKindOf, withAnnotations } from './kinds.ts';

type WithSpec = Stored & { spec?: object };

const withoutWebhooks = (object: Stored): object => ({ ...object, webhooks: undefined });

/**
 * The kinds that act on objects as they are created. Those in the backup may be older than them, and no webhook or
 * aggregated API can answer yet. So these come last, in this order. `disable` returns an object that has no effect.
 */
const LATE: readonly { matches: (object: Stored) => boolean; disable?: (object: WithSpec) => object }[] = [
  { matches: isDefaultPriorityClass, disable: (object) => ({ ...object, globalDefault: undefined }) },
  {
    matches: isDefaultIngressClass,
    disable: (object) => withAnnotations(object, { [DEFAULT_INGRESS_CLASS_ANNOTATION]: undefined }),
  },
  { matches: isKind('LimitRange'), disable: (object) => ({ ...object, spec: { limits: [] } }) },
  { matches: isKind('ResourceQuota'), disable: (object) => ({ ...object, spec: { ...object.spec, hard: undefined } }) },
  { matches: isKind('APIService.apiregistration.k8s.io') },
  { matches: (object) => /(^|\.)kyverno\.io$/.test(groupOf(object)) },
  { matches: isKind('MutatingWebhookConfiguration.admissionregistration.k8s.io'), disable: withoutWebhooks },
  { matches: isKind('ValidatingWebhookConfiguration.admissionregistration.k8s.io'), disable: withoutWebhooks },
  { matches: (object) => groupOf(object) === 'admissionregistration.k8s.io' },
];

function isKind(groupKind: string): (object: Stored) => boolean {
  return (object) => groupKindOf(object) === groupKind;
}

function isDefaultIngressClass(object: Stored): boolean {
  const isDefault = object.metadata.annotations?.[DEFAULT_INGRESS_CLASS_ANNOTATION] === 'true';
  return isDefault && groupKindOf(object) === 'IngressClass.networking.k8s.io';
}

export function isDefaultPriorityClass(object: Stored): boolean {
  return (
    groupKindOf(object) === groupKindOf(PRIORITY_CLASS_TYPE) &&
    (object as Partial<PriorityClass>).globalDefault === true
  );
}

/**
 * Splits the objects into those that come first and those that come last. One of the last that is needed earlier, as an
 * owner or as a class, is in both lists if it can be created without its effect.
 */
export function planRestore(items: readonly RestoreItem[]): { early: RestoreItem[]; late: RestoreItem[] } {
  const lateRank = ({ object }: RestoreItem): number => LATE.findIndex(({ matches }) => matches(object));
  const byUid = new Map(items.map((each) => [each.object.metadata.uid, each]));
  const seen = new Set<RestoreItem>();
  /** Puts each object after its owners. */
  const withOwners = (each: RestoreItem | undefined): RestoreItem[] => {
    if (!each || seen.has(each)) return [];
    seen.add(each);
    return [...(each.object.metadata.ownerReferences ?? []).flatMap(({ uid }) => withOwners(byUid.get(uid))), each];
  };

  const early = items
    .filter((each) => lateRank(each) < 0 || isDefaultPriorityClass(each.object) || isDefaultIngressClass(each.object))
    .toSorted((a, b) => earlyRank(a) - earlyRank(b))
    .flatMap(withOwners);
  const disabled = early.map((each) => {
    const disable = LATE[lateRank(each)]?.disable;
    if (!disable) return each;
    seen.delete(each);
    return { ...each, object: disable(each.object) as Stored };
  });
  return { early: disabled, late: items.toSorted((a, b) => lateRank(a) - lateRank(b)).flatMap(withOwners) };
}

/** An object follows what it needs. NetworkPolicies are in place before any Pod. */
function earlyRank({ type, object }: RestoreItem): number {
  if (groupKindOf(object) === groupKindOf(CRD_TYPE)) return 0;
  if (isNetworkPolicy(object)) return 2;
  return type.namespaced ? ({ ServiceAccount: 2, Pod: 4 }[groupKindOf(object)] ?? 3) : 1;
}
