// The resource `kubernetes_pod`.
//
// Its state is the Pod as configured, plus Kubernetes' defaults. What admission adds stays out of the state, so it
// never shows as a difference. Drift is detected by comparing the live Pod with a record in the private state.
import { LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { withSession } from '../client/session.ts';
import type { Settings } from '../client/settings.ts';
import { blockSchema, RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { validateConfig } from '../model/validate.ts';
import type { Resource } from '../plugin/provider.ts';
import type { Block } from '../plugin/schema.ts';
import { createPod, deletePod, updatePod } from './apply.ts';
import { OPTIONS_SCHEMA, validateOptions } from './options.ts';
import { planPod } from './plan.ts';
import { readPod } from './read.ts';
import { SERVER_SCHEMA } from './server-identity.ts';

export function podResource(settings: () => Settings): Resource {
  let schema: Block | undefined;
  return {
    // Version 1 lacks `server`, which the next refresh fills in. HashiCorp's provider also writes version 1, with a
    // subset of these attributes, so `state replace-provider` works.
    version: 2,
    get schema() {
      return (schema ??= buildSchema());
    },
    validate(config, call) {
      for (const diagnostic of [...validateConfig(config), ...validateOptions(config)]) call.report(diagnostic);
    },
    import(id) {
      if (/^[^/\s]+\/[^/\s]+$/.test(id)) return { id };
      const hint = 'Write NAMESPACE/NAME, as in default/web.';
      throw new LxpodError('invalid', `${formatValue(id)} is not the ID of a Pod`, { hint });
    },
    read: withSession(settings, readPod),
    plan: withSession(settings, planPod),
    create: withSession(settings, createPod),
    update: withSession(settings, updatePod),
    delete: withSession(settings, deletePod),
  };
}

function buildSchema(): Block {
  return {
    description: 'A Pod. What Kubernetes lets change is changed in place, and any other change replaces it.',
    attributes: {
      id: { type: 'string', mode: 'computed', description: 'NAMESPACE/NAME' },
      server: SERVER_SCHEMA,
      ...OPTIONS_SCHEMA.attributes,
    },
    blocks: { ...blockSchema(RESOURCE_MAPPINGS, { areRequired: true }).blocks, ...OPTIONS_SCHEMA.blocks },
  };
}
