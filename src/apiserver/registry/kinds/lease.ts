import type * as k8s from '@kubernetes/client-node';
import type { Wire } from '../../../kube/manifest/kinds.ts';
import type { Strategy } from './behaviour.ts';
import { AGE, NAME } from './columns.ts';

export const LEASE: Strategy<Wire<k8s.V1Lease>> = {
  columns: [NAME, { name: 'Holder', cell: ({ spec }) => spec?.holderIdentity ?? '' }, AGE],
};
