// The resource `kubernetes_pod`.
//
// Its state is the Pod as it was asked for, with Kubernetes' defaults: what admission made of that stays out of it, and so
// can never differ from the configuration. What changes later is found by comparing the Pod with notes of how it last was.
import { LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { Session } from '../client/session.ts';
import type { Settings } from '../client/settings.ts';
import { blockSchema, RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { validateConfig } from '../model/validate.ts';
import type { Resource } from '../plugin/provider.ts';
import type { Block } from '../plugin/schema.ts';
import { createPod } from './create.ts';
import { deletePod } from './delete.ts';
import { OPTIONS_SCHEMA, validateOptions } from './options.ts';
import { planPod } from './plan.ts';
import { readPod } from './read.ts';
import { SERVER_SCHEMA } from './server-identity.ts';
import { updatePod } from './update.ts';

export function podResource(settings: () => Settings): Resource {
  let schema: Block | undefined;
  return {
    // Version 1 lacks `server`, which the next refresh fills in. It is HashiCorp's too, whose attributes are all among
    // these, so `state replace-provider` works.
    version: 2,
    get schema() {
      return (schema ??= schemaOf());
    },
    validate(config, call) {
      for (const diagnostic of [...validateConfig(config), ...validateOptions(config)]) call.report(diagnostic);
    },
    import(id) {
      if (/^[^/\s]+\/[^/\s]+$/.test(id)) return { id };
      throw new LxpodError('invalid', `${formatValue(id)} is not the ID of a Pod`, {
        hint: 'Write NAMESPACE/NAME, as in default/web.',
      });
    },
    read: (state, call) => Session.run(settings(), call, (session) => readPod(session, state)),
    plan: (change, call) => Session.run(settings(), call, (session) => planPod(session, change)),
    create: (change, call) => Session.run(settings(), call, (session) => createPod(session, change)),
    update: (change, call) => Session.run(settings(), call, (session) => updatePod(session, change)),
    delete: (prior, call) => Session.run(settings(), call, (session) => deletePod(session, prior)),
  };
}

function schemaOf(): Block {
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
