// The protocol's calls, in terms of a `Provider`.
import type { DescMethod, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import { LxpodError } from '../../../base/errors.ts';
import { parseJson, stringifyJson } from '../../../kube/manifest/json-text.ts';
import { type Call, diagnosticOf, type Provider, type Resource, type Stored } from './provider.ts';
import { blockMessage, conform } from './schema.ts';
import type { AttributePathSchema, DynamicValue, Provider as Service, RawState } from './tfplugin.gen.ts';
import { decodeValue, encodeValue, isValues, type Path, type Values } from './values.ts';

export type Handler<Method extends DescMethod> = (
  request: MessageShape<Method['input']>,
  call: Call,
) => Promise<MessageInitShape<Method['output']> | void> | MessageInitShape<Method['output']> | void;

type Methods = typeof Service.method;
export type Handlers = { [Name in keyof Methods]: Handler<Methods[Name]> };

export function handlersOf(provider: Provider, stop: () => void): Handlers {
  const resource = (type: string): Resource => named(provider.resources, type);
  return {
    getProviderSchema: () => ({
      provider: { block: blockMessage(provider.schema) },
      resources: mapValues(provider.resources, (each) => ({
        version: BigInt(each.version),
        block: blockMessage(each.schema),
      })),
      dataSources: mapValues(provider.dataSources, (each) => ({ block: blockMessage(each.schema) })),
      capabilities: { getProviderSchemaOptional: true, moveResourceState: true },
    }),
    validateProviderConfig: ({ config }, call) => provider.validate(unpack(config) ?? {}, call),
    configureProvider: ({ config }, call) => provider.configure(unpack(config) ?? {}, call),
    stopProvider: stop,

    validateDataResourceConfig: ({ type, config }, call) =>
      named(provider.dataSources, type).validate(unpack(config) ?? {}, call),
    readDataSource: async ({ type, config }, call) => ({
      state: pack(await named(provider.dataSources, type).read(unpack(config) ?? {}, call)),
    }),

    validateResourceConfig: ({ type, config }, call) => resource(type).validate(unpack(config) ?? {}, call),
    upgradeResourceState: (request) => ({ state: pack(upgrade(resource(request.type), request)) }),
    moveResourceState(request) {
      if (provider.resources[request.sourceType] !== resource(request.type)) {
        throw new LxpodError('unsupported', `a ${request.sourceType} cannot become a ${request.type}`);
      }
      return { state: pack(upgrade(resource(request.type), request)), private: request.private };
    },
    importResourceState: ({ type, id }) => ({
      resources: [{ type, state: pack(conform(resource(type).schema, resource(type).import(id))) }],
    }),
    async readResource(request, call) {
      const stored = storedOf(request.state, request.private);
      return replyOf(stored && (await resource(request.type).read(stored, call)));
    },
    async planResourceChange(request, call) {
      const config = unpack(request.config);
      const prior = storedOf(request.prior, request.private);
      const plan = config && (await resource(request.type).plan({ config, prior }, call));
      return { state: pack(plan?.values), private: request.private, requiresReplace: plan?.replace?.map(pathMessage) };
    },
    async applyResourceChange(request, call) {
      const type = resource(request.type);
      const [config = {}, planned] = [unpack(request.config), unpack(request.next)];
      const prior = storedOf(request.prior, request.private);
      try {
        if (planned && prior) return replyOf(await type.update({ config, planned, prior }, call));
        if (planned) return replyOf(await type.create({ config, planned }, call));
        if (prior) await type.delete(prior, call);
        return replyOf(undefined);
      } catch (error) {
        call.report(diagnosticOf(error));
        return replyOf(prior);
      }
    },
  };
}

export function pathMessage(path: Path): MessageInitShape<typeof AttributePathSchema> {
  return {
    steps: path.map((step) => ({
      selector: typeof step === 'number' ? { case: 'index', value: BigInt(step) } : { case: 'name', value: step },
    })),
  };
}

function upgrade(resource: Resource, { version, state }: { version: bigint; state?: RawState }): Values {
  if (version > resource.version) {
    const message = `the state has version ${version}; this provider reads up to ${resource.version}`;
    throw new LxpodError('unsupported', message, { hint: 'A newer provider wrote it. Upgrade lxpod.' });
  }
  if (!state?.json.length) throw new LxpodError('unsupported', 'the state was written by Terraform 0.11 or earlier');
  return conform(resource.schema, parse(state.json));
}

function named<T>(types: Readonly<Record<string, T>>, name: string): T {
  const type = types[name];
  if (!type) throw new LxpodError('not-found', `this provider has no ${name}`);
  return type;
}

function mapValues<From, To>(record: Readonly<Record<string, From>>, change: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));
}

function unpack(packed: DynamicValue | undefined): Values | undefined {
  const value = packed?.msgpack.length ? decodeValue(packed.msgpack) : null;
  return isValues(value) ? value : undefined;
}

function pack(values: Values | undefined): { msgpack: Uint8Array } {
  return { msgpack: encodeValue(values ?? null) };
}

function parse(json: Uint8Array): unknown {
  return json.length > 0 ? parseJson(Buffer.from(json).toString()) : undefined;
}

function storedOf(state: DynamicValue | undefined, notes: Uint8Array): Stored | undefined {
  const values = unpack(state);
  return values && { values, notes: parse(notes) };
}

function replyOf(stored: Stored | undefined): { state: { msgpack: Uint8Array }; private: Uint8Array } {
  return { state: pack(stored?.values), private: Buffer.from(stored?.notes ? stringifyJson(stored.notes) : '') };
}
