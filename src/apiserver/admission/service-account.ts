import { withServiceAccount } from '../../kube/admission/mutations.ts';
import { RANDOM } from '../../kube/admission/prepare.ts';
import { DEFAULT_SERVICE_ACCOUNT, type Pod } from '../../kube/types/core.ts';
import { serviceAccountKey } from '../../kube/types/object-key.ts';
import { type AdmissionPlugin, denial } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a new Pod its ServiceAccount's token volume and image pull secrets, and denies it if the account is missing. */
export function serviceAccount(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate(request) {
      const { operation, kind, subresource, namespace, object, assumed } = request;
      if (operation !== 'CREATE' || kind.name !== 'pods' || subresource || !object) return undefined;
      const { spec }: Pod = object;
      const accountName = spec?.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT;
      const account = store.get(serviceAccountKey(namespace, accountName))?.object ?? assumed?.serviceAccount;
      // A missing default account is about to be created again. In an assumed Namespace, a policy may yet generate any account.
      if (!account && accountName !== DEFAULT_SERVICE_ACCOUNT && !assumed?.namespace) {
        const reason = `error looking up service account ${namespace}/${accountName}`;
        throw denial(request, `${reason}: serviceaccount "${accountName}" not found`);
      }
      return withServiceAccount(object, account, RANDOM);
    },
  };
}
