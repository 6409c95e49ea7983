// The CRI RPCs that describe and configure the runtime itself.
import { errorMessage } from '../../../base/errors.ts';
import { VERSION } from '../../../base/version.ts';
import type { RuntimeStatus } from '../../../runtime/runtime.ts';
import { CgroupDriver } from '../api/api.gen.ts';
import { RUNTIME_HANDLERS } from '../convert/sandbox-config.ts';
import type { Backend, HandlersFor } from './service.ts';

/** Kubelet refuses to start if the runtime reports any other version. */
const KUBELET_API_VERSION = '0.1.0';

export function runtimeStatusHandlers(
  backend: Backend,
): HandlersFor<'version' | 'status' | 'runtimeConfig' | 'updateRuntimeConfig'> {
  async function problems(): Promise<RuntimeStatus> {
    try {
      return await backend.runtime().status();
    } catch (error) {
      return { engineError: errorMessage(error), networkError: 'it is set up once the runtime is ready' };
    }
  }

  return {
    version: () => ({
      version: KUBELET_API_VERSION,
      runtimeName: backend.name,
      runtimeVersion: VERSION,
      runtimeApiVersion: 'v1',
    }),

    async status() {
      const { engineError: engine, networkError: network } = await problems();
      const features = { recursiveReadOnlyMounts: true, userNamespaces: true };
      return {
        status: {
          conditions: [
            { type: 'RuntimeReady', status: !engine, reason: engine && 'EngineNotReady', message: engine },
            { type: 'NetworkReady', status: !network, reason: network && 'NetworkPluginNotReady', message: network },
          ],
        },
        runtimeHandlers: RUNTIME_HANDLERS.map((name) => ({ name, features })),
        features: { supplementalGroupsPolicy: true },
      };
    },

    runtimeConfig: () => ({
      linux: { cgroupDriver: backend.cgroupDriver === 'systemd' ? CgroupDriver.SYSTEMD : CgroupDriver.CGROUPFS },
    }),

    updateRuntimeConfig({ runtimeConfig }) {
      const cidr = runtimeConfig?.networkConfig?.podCidr;
      if (cidr) backend.onPodCidr?.(cidr);
    },
  };
}
