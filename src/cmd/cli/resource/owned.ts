// Lists what a workload controls: its revisions and its Pods.
import type { Client } from '../../../client/client.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import {
  CONTROLLER_REVISIONS,
  getDeploymentTemplate,
  getRevision,
  getRevisionTemplate,
  REPLICA_SETS,
} from '../../../kube/types/apps.ts';
import { type Pod, PODS, type PodTemplateSpec } from '../../../kube/types/core.ts';
import { controllerOf, type KubeObject, type ResourceType } from '../../../kube/types/meta.ts';

export interface Revision {
  readonly number: bigint;
  /** The ReplicaSet or ControllerRevision that holds it. */
  readonly object: KubeObject;
  readonly template: PodTemplateSpec;
}

async function listControlled<T extends KubeObject>(
  client: Client,
  type: ResourceType<T>,
  { workload, owners = [workload] }: { workload: KubeObject; owners?: readonly KubeObject[] },
): Promise<T[]> {
  const labelSelector = formatLabelSelector(getPodSelector(workload));
  const { items } = await client.resource(type, workload.metadata?.namespace).list({ labelSelector });
  return items.filter((item) => owners.some(({ metadata }) => metadata?.uid === controllerOf(item)?.uid));
}

/** The revisions of a Deployment, DaemonSet or StatefulSet, oldest first. */
export async function listRevisions(client: Client, workload: KubeObject): Promise<Revision[]> {
  const revisions =
    workload.kind === 'Deployment'
      ? (await listControlled(client, REPLICA_SETS, { workload })).map((object) => {
          return { number: getRevision(object), object, template: getDeploymentTemplate(object) };
        })
      : (await listControlled(client, CONTROLLER_REVISIONS, { workload })).map((object) => {
          return { number: BigInt(object.revision), object, template: getRevisionTemplate(object) };
        });
  return revisions.sort((a, b) => Number(a.number - b.number));
}

export async function listWorkloadPods(client: Client, workload: KubeObject): Promise<Pod[]> {
  const owners = workload.kind === 'Deployment' ? await listControlled(client, REPLICA_SETS, { workload }) : undefined;
  return listControlled(client, PODS, { workload, owners });
}
