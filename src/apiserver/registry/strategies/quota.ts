import { limitedResource } from '../../../kube/quota/usage.ts';
import type { LimitRange, ResourceQuota } from '../../../kube/types/core.ts';
import { LIMIT_RANGES, QUOTAS } from '../../../kube/types/object-key.ts';
import type { Strategies, Strategy } from './strategy.ts';

const RESOURCE_QUOTA: Strategy<ResourceQuota> = {
  returnsDeletedObject: true,
  warnings: ({ spec }) =>
    Object.keys(spec?.hard ?? {}).map(
      (name) => !limitedResource(name) && `spec.hard[${name}]: no object counts towards this name`,
    ),
};

const LIMIT_RANGE: Strategy<LimitRange> = {
  warnings: ({ spec }) =>
    (spec?.limits ?? []).map(
      ({ type }, index) => type.includes('/') && `spec.limits[${index}].type: no object is of this type`,
    ),
};

export const QUOTA_STRATEGIES: Strategies = { [LIMIT_RANGES]: LIMIT_RANGE, [QUOTAS]: RESOURCE_QUOTA };
