import { checkPodLimits, checkPvcLimits, withLimitRangeDefaults } from '../../kube/admission/limit-range.ts';
import type { LimitRange } from '../../kube/types/core.ts';
import { isDeleted, keyOf } from '../../kube/types/meta.ts';
import { LIMIT_RANGES } from '../../kube/types/object-key.ts';
import { forbidden } from '../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a Pod the defaults of its namespace's LimitRanges, and refuses a Pod or a PVC that is outside their bounds. */
export function limitRanger(store: Store): AdmissionPlugin {
  const rangesFor = (request: AdmissionRequest): LimitRange[] => {
    if (!isLimited(request)) return [];
    const stored = store
      .entries(LIMIT_RANGES)
      .flatMap(({ key, object }) => (key.namespace === request.namespace ? object : []));
    const byName = new Map([...stored, ...(request.assumed?.limitRanges ?? [])].map((range) => [keyOf(range), range]));
    return [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, range]) => range);
  };
  return {
    reinvoke: true,
    mutate(request) {
      const { kind, object } = request;
      return kind.name === 'pods' && object ? rangesFor(request).reduce(withLimitRangeDefaults, object) : undefined;
    },
    validate(request) {
      const { kind, name, object = {} } = request;
      for (const range of rangesFor(request)) {
        const problems = [...new Set((kind.name === 'pods' ? checkPodLimits : checkPvcLimits)(object, range))];
        if (problems.length > 0)
          throw forbidden(kind, name, problems.length > 1 ? `[${problems.join(', ')}]` : problems.join());
      }
    },
  };
}

/** A Pod's resources change only through `resize`. An object that is being deleted must be able to lose its finalizers. */
function isLimited({ operation, kind, subresource, object, old }: AdmissionRequest): boolean {
  if (!object || (old && isDeleted(old))) return false;
  if (kind.name === 'pods') return subresource ? subresource === 'resize' : operation === 'CREATE';
  return kind.name === 'persistentvolumeclaims' && !subresource;
}
