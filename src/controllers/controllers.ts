// The list of the daemon's controllers: kube-controller-manager's counterpart. To add a controller, add it here.
import type { Manager } from '../client/controller/manager.ts';
import { type AvailabilityOptions, startAvailabilityController } from './apiservice/availability.ts';
import {
  type RegistrationOptions,
  startAuthenticationPublisher,
  startAutoRegistration,
} from './apiservice/registration.ts';
import { startCsrCleaner } from './certificates/cleaner.ts';
import { type SignerOptions, startCsrSigner } from './certificates/signer.ts';
import { startClusterRoleAggregation } from './clusterroleaggregation/controller.ts';
import { startCrdFinalizer } from './crdfinalizer/controller.ts';
import { startCrdNamingController } from './crdnaming/controller.ts';
import { startCronJobController } from './cronjob/controller.ts';
import { startDaemonSetController } from './daemonset/controller.ts';
import { startDeploymentController } from './deployment/controller.ts';
import { startDisruptionController } from './disruption/controller.ts';
import { startEndpointSliceController } from './endpointslice/controller.ts';
import { withAggregatedObjects } from './garbagecollector/aggregated-objects.ts';
import { startGarbageCollector } from './garbagecollector/controller.ts';
import { startJobController } from './job/controller.ts';
import { type KubernetesServiceOptions, startKubernetesServiceController } from './kubernetesservice/controller.ts';
import { type LoadBalancerOptions, startLoadBalancerController } from './loadbalancer/controller.ts';
import { type NamespaceOptions, startNamespaceController } from './namespace/controller.ts';
import { startAutoscalerController } from './podautoscaler/controller.ts';
import { startReplicaSetController } from './replicaset/controller.ts';
import { type ResourceQuotaOptions, startResourceQuotaController } from './resourcequota/controller.ts';
import { startNamespaceDefaults } from './serviceaccount/namespace-defaults.ts';
import { startTokenController, type TokenOptions } from './serviceaccount/tokens.ts';
import { startServiceCidrController } from './servicecidr/controller.ts';
import { startStatefulSetController } from './statefulset/controller.ts';
import { startTaintEvictionController } from './tainteviction/controller.ts';
import { startPolicyStatusController } from './validatingadmissionpolicystatus/controller.ts';
import { startPersistentVolumeController, type VolumeOptions } from './volume/controller.ts';
import { startEphemeralVolumeController } from './volume/ephemeral.ts';

/** What controllers need besides the API. The daemon provides it. */
type ControllerDependencies = AvailabilityOptions &
  KubernetesServiceOptions &
  LoadBalancerOptions &
  NamespaceOptions &
  ResourceQuotaOptions &
  RegistrationOptions &
  SignerOptions &
  TokenOptions &
  VolumeOptions;

type StartController = (manager: Manager, dependencies: ControllerDependencies) => Promise<void>;

/** cmd/daemon/local-api.ts starts each group by name, in this order, and the kubelet before `workloads`. */
const CONTROLLERS = {
  cluster: [
    startNamespaceDefaults,
    startTokenController,
    startClusterRoleAggregation,
    startKubernetesServiceController,
    startServiceCidrController,
    startDisruptionController,
    startPolicyStatusController,
    startAutoRegistration,
    startAuthenticationPublisher,
    startAvailabilityController,
    startCsrSigner,
    startCsrCleaner,
    startResourceQuotaController,
  ],
  deletion: [startCascadingDeletion, startCrdFinalizer, startCrdNamingController],
  services: [startEndpointSliceController, startLoadBalancerController],
  workloads: [
    startDeploymentController,
    startReplicaSetController,
    startStatefulSetController,
    startDaemonSetController,
    startJobController,
    startCronJobController,
    startTaintEvictionController,
    startAutoscalerController,
  ],
  volumes: [startPersistentVolumeController, startEphemeralVolumeController],
} satisfies Record<string, StartController[]>;

/** These two also delete the objects that extension servers store, and share one watch of each such kind. */
async function startCascadingDeletion(manager: Manager, options: NamespaceOptions): Promise<void> {
  const extended = { ...options, loopback: withAggregatedObjects(manager, options.loopback) };
  await Promise.all([startGarbageCollector(manager, extended), startNamespaceController(manager, extended)]);
}

/** Starts a group of controllers, which run until `manager` closes. Resolves once their informers are synced. */
export async function startControllers(
  manager: Manager,
  group: keyof typeof CONTROLLERS,
  dependencies: ControllerDependencies,
): Promise<void> {
  await Promise.all(CONTROLLERS[group].map((start: StartController) => start(manager, dependencies)));
}
