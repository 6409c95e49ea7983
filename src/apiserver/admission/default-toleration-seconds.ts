import { withDefaultTolerations } from '../../kube/admission/scheduling.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';

/** Lets each Pod stay for five minutes on a Node that has a NoExecute taint for being unready or unreachable. */
export function defaultTolerationSeconds(): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate: ({ kind, subresource, object }) =>
      kind.name === 'pods' && !subresource && object ? withDefaultTolerations(object) : undefined,
  };
}
