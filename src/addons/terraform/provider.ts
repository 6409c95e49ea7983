// lxpod's Terraform provider, which is compatible with `hashicorp/kubernetes` for Pods. Terraform starts it as a plugin
// several times in each run, so the add-on avoids work and large libraries at start-up.
import { LxpodError } from '../../base/errors.ts';
import { readSettings, type Settings, SETTINGS_SCHEMA, validateSettings } from './client/settings.ts';
import { podDataSource, podsDataSource } from './data-sources.ts';
import type { Provider } from './plugin/provider.ts';
import { podResource } from './resource/resource.ts';

export function createProvider(): Provider {
  let configured: Settings | undefined;
  const settings = (): Settings => {
    if (!configured) throw new LxpodError('wrong-state', 'the provider is not configured');
    return configured;
  };
  const [resource, source] = [podResource(settings), podDataSource(settings)];
  return {
    schema: SETTINGS_SCHEMA,
    validate: validateSettings,
    configure: async (config) => void (configured = await readSettings(config)),
    resources: { kubernetes_pod: resource, kubernetes_pod_v1: resource },
    dataSources: { kubernetes_pod: source, kubernetes_pod_v1: source, kubernetes_pods: podsDataSource(settings) },
  };
}
