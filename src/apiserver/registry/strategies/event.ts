import { ageOf } from '../../../client/age.ts';
import type { Event } from '../../../kube/types/core.ts';
import { NAME, type Strategy, wide } from './strategy.ts';

const firstSeen = ({ firstTimestamp, eventTime }: Event): string | undefined => firstTimestamp ?? eventTime;
const lastSeen = (event: Event): string | undefined =>
  event.series?.lastObservedTime ?? event.lastTimestamp ?? firstSeen(event);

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
  columns: [
    { name: 'Last Seen', cell: (event) => ageOf(lastSeen(event)) },
    { name: 'Type', cell: ({ type = '' }) => type },
    { name: 'Reason', cell: ({ reason = '' }) => reason },
    {
      name: 'Object',
      cell: ({ involvedObject: { kind, name } }) => [kind?.toLowerCase(), name].filter(Boolean).join('/'),
    },
    ...wide<Event>(
      { name: 'Subobject', cell: ({ involvedObject }) => involvedObject.fieldPath ?? '' },
      { name: 'Source', cell: sourceOf },
    ),
    { name: 'Message', cell: ({ message = '' }) => message.trim() },
    ...wide<Event>(
      { name: 'First Seen', cell: (event) => ageOf(firstSeen(event)) },
      { name: 'Count', cell: ({ series, count }) => series?.count ?? count ?? 1 },
      NAME,
    ),
  ],
};

function sourceOf({ source, reportingComponent, reportingInstance }: Event): string {
  return [source?.component ?? reportingComponent, source?.host ?? reportingInstance].filter(Boolean).join(', ');
}
