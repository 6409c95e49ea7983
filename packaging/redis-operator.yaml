# The operator for the RedisEnterpriseClusters of one namespace, with the least that it needs. See docs/guides/redis.md.
apiVersion: v1
kind: ServiceAccount
metadata: { name: lxpod-redis-operator }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: lxpod-redis-operator }
rules:
  # A patch clears clusterRecovery.
  - { apiGroups: [app.redislabs.com], resources: [redisenterpriseclusters], verbs: [list, watch, patch] }
  # Some clusters require access to an owner's `finalizers` to set an owner reference.
  - apiGroups: [app.redislabs.com]
    resources: [redisenterpriseclusters/status, redisenterpriseclusters/finalizers]
    verbs: [update]
  - { apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch] }
  - { apiGroups: [''], resources: [pods], verbs: [list, watch, patch, delete] }
  - { apiGroups: [''], resources: [secrets], verbs: [list, watch, create, update] }
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch, patch] }
  - { apiGroups: [''], resources: [configmaps, serviceaccounts], verbs: [get, create, patch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch] }
  - { apiGroups: [''], resources: [services], verbs: [get, list, create, patch, delete] }
  - { apiGroups: [''], resources: [events], verbs: [create, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lxpod-redis-operator]
    verbs: [get, update]
  # The rest is only for ingressOrRouteSpec.
  - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, create, patch, delete] }
  - apiGroups: [route.openshift.io]
    resources: [routes, routes/custom-host]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [networking.istio.io]
    resources: [gateways, virtualservices]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: lxpod-redis-operator }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: lxpod-redis-operator }
subjects: [{ kind: ServiceAccount, name: lxpod-redis-operator }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: lxpod-redis-operator }
spec:
  # One works and one waits, so that a Service still finds the new primary when a machine takes the operator with it.
  replicas: 2
  selector: { matchLabels: { app: lxpod-redis-operator } }
  template:
    metadata: { labels: { app: lxpod-redis-operator } }
    spec:
      serviceAccountName: lxpod-redis-operator
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: { matchLabels: { app: lxpod-redis-operator } }
      securityContext: { runAsNonRoot: true, runAsUser: 65534, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: operator
          # scripts/redis-operator-image.ts builds it.
          image: localhost/lxpod-redis-operator:latest
          imagePullPolicy: IfNotPresent
          args: [--namespace, $(NAMESPACE)]
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          resources: { requests: { cpu: 50m, memory: 96Mi }, limits: { memory: 512Mi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
