import { isDeepStrictEqual } from 'node:util';
import { withDefaultTolerations } from '../../kube/admission/scheduling.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';

/** Lets each Pod stay for five minutes on a Node that has a NoExecute taint for being unready or unreachable. */
export function defaultTolerationSeconds(): AdmissionPlugin {
  return {
    reinvoke: true,
    setsCompleteValues: true,
    mutate(request) {
      const { object: pod, old }: { object?: Pod; old?: Pod } = request;
      if (request.kind.name !== 'pods' || request.subresource || !pod) return undefined;
      // A Pod from version 0.2.0 lacks the defaults, and must not change when its manifest is applied again.
      if (old && isDeepStrictEqual(pod.spec?.tolerations, old.spec?.tolerations)) return undefined;
      return withDefaultTolerations(pod);
    },
  };
}
