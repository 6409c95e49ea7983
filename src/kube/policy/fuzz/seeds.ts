import { getOwn } from '../../../base/json.ts';
import { type Resource, resolveRef } from '../../machinery/schema/schema.ts';
import { templatePath } from '../cluster-policy/autogen.ts';
import type { AnyObject } from '../engine/types.ts';
import { withRequiredFields } from './fields.ts';
import { wrapInController } from './pods.ts';

const PLAIN = { name: 'app', image: 'registry.example/app:1.0' };
const SECURE = {
  ...PLAIN,
  securityContext: {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    runAsNonRoot: true,
    seccompProfile: { type: 'RuntimeDefault' },
  },
};
const AMOUNTS = { cpu: '100m', memory: '128Mi' };
const HARDENED = {
  ...SECURE,
  securityContext: { ...SECURE.securityContext, readOnlyRootFilesystem: true, runAsUser: 1000, runAsGroup: 1000 },
  resources: { requests: AMOUNTS, limits: AMOUNTS },
  livenessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 10 },
  readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 5 },
};

const BACKEND = { service: { name: 'app', port: { number: 80 } } };
const STORAGE = { accessModes: ['ReadWriteOnce'] };
const RULES = { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] };
const BINDING = { roleRef: { kind: 'ClusterRole', name: 'view' }, subjects: [{ kind: 'User', name: 'x' }] };

/** Minimal bodies for the kinds that need more than their schema's required fields. */
const BODIES: Readonly<Record<string, object>> = {
  Service: { spec: { ports: [{ port: 80 }] } },
  Ingress: {
    spec: { rules: [{ host: 'host.example', http: { paths: [{ path: '/', pathType: 'Prefix', backend: BACKEND }] } }] },
  },
  PersistentVolumeClaim: { spec: { ...STORAGE, resources: { requests: { storage: '1Gi' } } } },
  PersistentVolume: { spec: { ...STORAGE, capacity: { storage: '1Gi' }, csi: { driver: 'x', volumeHandle: 'x' } } },
  HorizontalPodAutoscaler: {
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'app' } },
  },
  Role: RULES,
  ClusterRole: RULES,
  RoleBinding: BINDING,
  ClusterRoleBinding: BINDING,
};

/** Returns the objects that the search starts from, the simplest first. */
export function createSeeds({ apiVersion, kind, schema, namespaced }: Resource, namespace?: string): AnyObject[] {
  const metadata = { name: 'example', ...(namespaced && namespace && { namespace }) };
  if (!schema.$ref || !templatePath(kind)) {
    const body = (schema.$ref && getOwn(BODIES, kind)) || {};
    return [{ apiVersion, kind, metadata, ...withRequiredFields(body, resolveRef(schema), []) }];
  }
  // Seeds opt out of the token volume, which a policy that restricts volumes may deny. An edit can opt in again.
  return [PLAIN, SECURE, HARDENED]
    .map((container) => ({ containers: [container], automountServiceAccountToken: false }))
    .map((spec) => ({ apiVersion: 'v1', kind: 'Pod', metadata, spec }))
    .map((pod) => (kind === 'Pod' ? pod : wrapInController(kind, pod)));
}
