import {
  type CertificateSigningRequest,
  conditionsOfType,
  type CsrCondition,
  CSRS,
  DECISIONS,
} from '../../../kube/types/certificates.ts';
import { omitEmpty, timestamp, withMetadata } from '../../../kube/types/meta.ts';
import type { Strategies, Strategy } from './strategy.ts';

type Csr = CertificateSigningRequest;

const CSR: Strategy<Csr> = {
  selectableFields: { 'spec.signerName': ({ spec }) => spec.signerName },
  // An approver decides by who has asked, so the requester has no say in these fields.
  prepareForCreate: (csr, { name, uid, groups, extra }) => ({
    ...csr,
    spec: { ...csr.spec, username: name, uid, groups: omitEmpty([...groups]), extra },
  }),
  prepareForUpdate: (csr, old) => ({ ...csr, spec: old.spec }),
  subresources: {
    approval: (old, sent) => withStatus(old, sent, { ...old.status, conditions: sent.status?.conditions }),
    status: (old, sent) => {
      // A signer's changes to a decision are dropped. Validation rejects a decision that it adds or removes.
      const conditions = sent.status?.conditions?.map(
        (condition) => (DECISIONS.includes(condition.type) && conditionsOfType(old, condition.type)[0]) || condition,
      );
      return withStatus(old, sent, { ...sent.status, conditions });
    },
  },
};

function withStatus(old: Csr, { metadata }: Csr, status: NonNullable<Csr['status']>): Csr {
  const now = timestamp();
  const withTimes = (condition: CsrCondition): CsrCondition => {
    const before = old.status?.conditions?.find(({ type }) => type === condition.type);
    const since = before?.status === condition.status ? before.lastTransitionTime : undefined;
    const { lastUpdateTime, lastTransitionTime } = condition;
    return {
      ...condition,
      lastUpdateTime: lastUpdateTime ?? now,
      lastTransitionTime: lastTransitionTime ?? since ?? now,
    };
  };
  const { labels, annotations, finalizers, ownerReferences } = metadata ?? {};
  return {
    ...withMetadata(old, { labels, annotations, finalizers, ownerReferences }),
    status: { ...status, conditions: omitEmpty(status.conditions?.map(withTimes) ?? []) },
  };
}

export const CERTIFICATE_STRATEGIES: Strategies = { [CSRS]: CSR };
