import { settleAll } from '../../base/concurrency.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import {
  API_SERVICES_RESOURCE,
  type ApiService,
  apiServiceName,
  type ApiServiceSpec,
  AUTHENTICATION_CONFIG_MAP,
  AUTO_MANAGED_LABEL,
  isAutoManaged,
} from '../../kube/types/apiregistration.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { CRDS } from '../../kube/types/object-key.ts';
import { publishConfigMap } from '../serviceaccount/namespace-defaults.ts';

export interface RegistrationOptions extends LoopbackOptions {
  /** One for each group version that the API serves itself at this moment, built in or from a CRD. */
  readonly localApiServices: () => ApiServiceSpec[];
  /** The data of the ConfigMap from which extension servers learn whom to trust. */
  readonly authenticationConfig: Record<string, string>;
}

/** Keeps a local APIService for each group version that has no other. It leaves a user's APIServices alone. */
export async function startAutoRegistration(manager: Manager, options: RegistrationOptions): Promise<void> {
  const client = options.loopback.withoutPolicies();
  const reconcile = async (): Promise<void> => {
    const wanted = new Map(options.localApiServices().map((spec) => [apiServiceName(spec), spec]));
    const obsolete = client
      .list(API_SERVICES_RESOURCE)
      .filter(({ key, object }) => !wanted.has(key.name) && isAutoManaged(object) && !isDeleted(object));
    await settleAll(
      ...obsolete.map((each) => client.delete(each)),
      ...[...wanted].map(([name, spec]) => {
        const apiService: ApiService = { metadata: { labels: { [AUTO_MANAGED_LABEL]: 'true' } }, spec };
        return client.ensure({ resource: API_SERVICES_RESOURCE, namespace: '', name }, apiService);
      }),
    );
  };
  await manager
    .controller({ subject: 'the local APIServices', reconcile })
    .watches(client.source(API_SERVICES_RESOURCE), () => [SINGLETON_KEY])
    .watches(client.source(CRDS), () => [SINGLETON_KEY])
    .queue.addAndWait(SINGLETON_KEY);
}

/** An extension server reads this ConfigMap when it starts, which is before its APIService can be available. */
export async function startAuthenticationPublisher(manager: Manager, options: RegistrationOptions): Promise<void> {
  const client = options.loopback.withoutPolicies();
  const { namespace, name } = AUTHENTICATION_CONFIG_MAP;
  const reconcile = (): Promise<void> =>
    publishConfigMap(client, AUTHENTICATION_CONFIG_MAP, options.authenticationConfig);
  await manager
    .controller({ subject: 'the ConfigMap', reconcile })
    .watches(client.source('configmaps'), ({ key }) => (key.namespace === namespace && key.name === name ? [name] : []))
    .queue.addAndWait(name);
}
