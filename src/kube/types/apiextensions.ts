import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type CustomResourceDefinition = Wire<k8s.V1CustomResourceDefinition>;

/** Keeps a deleted CRD until its custom resources are gone. */
export const CRD_CLEANUP_FINALIZER = 'customresourcecleanup.apiextensions.k8s.io';
