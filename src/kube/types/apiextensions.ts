import type * as k8s from '@kubernetes/client-node';
import type { Wire } from './meta.ts';

export type CustomResourceDefinition = Wire<k8s.V1CustomResourceDefinition>;
