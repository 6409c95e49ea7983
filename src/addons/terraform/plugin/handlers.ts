// Implements the RPCs of plugin protocol 6 on top of a `Provider`, as terraform-plugin-framework's server does.
import {
  create,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';

import { LxpodError } from '../../../base/errors.ts';
import { parseJson, stringifyJson } from '../../../base/json.ts';
import { escapeControlCharacters } from '../../../base/text.ts';
import type { Methods } from './grpc.ts';
import {
  type CallContext,
  type Diagnostic,
  type Provider,
  type Resource,
  type ResourceState,
  toDiagnostic,
} from './provider.ts';
import { conform, toProtoBlock } from './schema.ts';
import {
  type AttributePathSchema,
  Diagnostic_Severity,
  type DiagnosticSchema,
  type DynamicValue,
  Provider as Service,
  type RawState,
} from './tfplugin.gen.ts';
import { decodeValue, encodeValue, isValues, type Path, type Values } from './values.ts';

type Handler<Method extends DescMethod> = (
  request: MessageShape<Method['input']>,
  call: CallContext,
) => Promise<MessageInitShape<Method['output']> | void> | MessageInitShape<Method['output']> | void;

type Handlers = { [Name in keyof typeof Service.method]: Handler<(typeof Service.method)[Name]> };

export const SCHEMA_METHOD = `/${Service.typeName}/${Service.method.getProviderSchema.name}`;

/**
 * Returns the gRPC methods. An error that a handler throws is sent as a diagnostic. `onShutdown` should end the
 * process: Terraform otherwise waits two seconds and then kills it.
 */
export function createMethods(provider: Provider, onShutdown: () => void): Methods {
  const methods: Methods = new Map();
  const stopping = new AbortController();
  const handlers = createHandlers(provider, () => stopping.abort(new LxpodError('cancelled', 'interrupted')));
  for (const method of Service.methods) {
    const handler = handlers[method.localName as keyof Handlers] as Handler<DescMethod>;
    methods.set(`/${Service.typeName}/${method.name}`, async (request) => {
      const diagnostics: MessageInitShape<typeof DiagnosticSchema>[] = [];
      const report = (diagnostic: Diagnostic): void => void diagnostics.push(toProtoDiagnostic(diagnostic));
      let reply: object | void = undefined;
      try {
        reply = await handler(fromBinary(method.input, request), { signal: stopping.signal, report });
      } catch (error) {
        report(toDiagnostic(error));
      }
      return toBinary(method.output, create(method.output, { ...reply, diagnostics }));
    });
  }
  methods.set('/plugin.GRPCController/Shutdown', async () => {
    onShutdown();
    return new Uint8Array();
  });
  return methods;
}

function toProtoDiagnostic({ severity, summary, detail, path }: Diagnostic): MessageInitShape<typeof DiagnosticSchema> {
  return {
    severity: severity === 'error' ? Diagnostic_Severity.ERROR : Diagnostic_Severity.WARNING,
    summary: escapeControlCharacters(summary),
    detail: detail && escapeControlCharacters(detail),
    attribute: path?.length ? toProtoPath(path) : undefined,
  };
}

function createHandlers(provider: Provider, stop: () => void): Handlers {
  const resource = (type: string): Resource => lookUp(provider.resources, type);
  return {
    getProviderSchema: () => ({
      provider: { block: toProtoBlock(provider.schema) },
      resources: mapValues(provider.resources, (each) => ({
        version: BigInt(each.version),
        block: toProtoBlock(each.schema),
      })),
      dataSources: mapValues(provider.dataSources, (each) => ({ block: toProtoBlock(each.schema) })),
      capabilities: { getProviderSchemaOptional: true, moveResourceState: true },
    }),
    validateProviderConfig: ({ config }, call) => provider.validate(unpack(config) ?? {}, call),
    configureProvider: ({ config }, call) => provider.configure(unpack(config) ?? {}, call),
    stopProvider: stop,

    validateDataResourceConfig: ({ type, config }, call) =>
      lookUp(provider.dataSources, type).validate(unpack(config) ?? {}, call),
    readDataSource: async ({ type, config }, call) => ({
      state: pack(await lookUp(provider.dataSources, type).read(unpack(config) ?? {}, call)),
    }),

    validateResourceConfig: ({ type, config }, call) => resource(type).validate(unpack(config) ?? {}, call),
    upgradeResourceState: (request) => ({ state: pack(upgradeState(resource(request.type), request)) }),
    moveResourceState(request) {
      if (provider.resources[request.sourceType] !== resource(request.type)) {
        throw new LxpodError('unsupported', `a ${request.sourceType} cannot become a ${request.type}`);
      }
      return { state: pack(upgradeState(resource(request.type), request)), private: request.private };
    },
    importResourceState: ({ type, id }) => ({
      resources: [{ type, state: pack(conform(resource(type).schema, resource(type).import(id))) }],
    }),
    async readResource(request, call) {
      const state = decodeState(request.state, request.private);
      return encodeState(state && (await resource(request.type).read(state, call)));
    },
    async planResourceChange(request, call) {
      const config = unpack(request.config);
      const prior = decodeState(request.prior, request.private);
      const plan = config && (await resource(request.type).plan({ config, prior }, call));
      const requiresReplace = plan?.requiresReplace?.map(toProtoPath);
      return { state: pack(plan?.values), private: request.private, requiresReplace };
    },
    async applyResourceChange(request, call) {
      const type = resource(request.type);
      const [config = {}, planned] = [unpack(request.config), unpack(request.next)];
      const prior = decodeState(request.prior, request.private);
      try {
        if (planned && prior) return encodeState(await type.update({ config, planned, prior }, call));
        if (planned) return encodeState(await type.create({ config, planned }, call));
        if (prior) await type.delete(prior, call);
        return encodeState(undefined);
      } catch (error) {
        call.report(toDiagnostic(error));
        return encodeState(prior);
      }
    },
  };
}

function toProtoPath(path: Path): MessageInitShape<typeof AttributePathSchema> {
  return {
    steps: path.map((step) => ({
      selector: typeof step === 'number' ? { case: 'index', value: BigInt(step) } : { case: 'name', value: step },
    })),
  };
}

/** The state upgrader. Schema versions only add attributes, so any earlier state is fitted to the current schema. */
function upgradeState(resource: Resource, { version, state }: { version: bigint; state?: RawState }): Values {
  if (version > resource.version) {
    const message = `the state has version ${version}; this provider reads up to ${resource.version}`;
    throw new LxpodError('unsupported', message, { hint: 'A newer provider wrote it. Upgrade lxpod.' });
  }
  if (!state?.json.length) throw new LxpodError('unsupported', 'the state was written by Terraform 0.11 or earlier');
  return conform(resource.schema, parseJsonBytes(state.json));
}

function lookUp<T>(types: Readonly<Record<string, T>>, name: string): T {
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

function parseJsonBytes(json: Uint8Array): unknown {
  return json.length > 0 ? parseJson(Buffer.from(json).toString()) : undefined;
}

function decodeState(state: DynamicValue | undefined, privateState: Uint8Array): ResourceState | undefined {
  const values = unpack(state);
  return values && { values, privateState: parseJsonBytes(privateState) };
}

function encodeState(state: ResourceState | undefined): { state: { msgpack: Uint8Array }; private: Uint8Array } {
  const json = state?.privateState ? stringifyJson(state.privateState) : '';
  return { state: pack(state?.values), private: Buffer.from(json) };
}
