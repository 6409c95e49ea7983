import type { Event } from '../../../kube/types/core.ts';
import type { Strategy } from './strategy.ts';

const REFERENCE_FIELDS = ['apiVersion', 'kind', 'namespace', 'name', 'uid', 'resourceVersion', 'fieldPath'] as const;

export const EVENT: Strategy<Event> = {
  selectableFields: {
    ...Object.fromEntries(
      REFERENCE_FIELDS.map((key) => [`involvedObject.${key}`, (event: Event) => event.involvedObject[key]]),
    ),
    reason: ({ reason }) => reason,
    reportingComponent: ({ reportingComponent }) => reportingComponent,
    source: ({ source, reportingComponent }) => source?.component ?? reportingComponent,
    type: ({ type }) => type,
  },
};
