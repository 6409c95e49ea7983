// Turns the handlers of the protocol's calls into gRPC methods, whose failures become diagnostics.
import { create, type DescMethod, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { LxpodError } from '../../../base/errors.ts';
import { escapeControlCharacters } from '../../../base/terminal.ts';
import { type Handler, type Handlers, createHandlers, toProtoPath } from './calls.ts';
import type { Methods } from './grpc.ts';
import { type Diagnostic, toDiagnostic, type Provider } from './provider.ts';
import { Diagnostic_Severity, type DiagnosticSchema, Provider as Service } from './tfplugin.gen.ts';

export const SCHEMA_METHOD = `/${Service.typeName}/${Service.method.getProviderSchema.name}`;

/** `onShutdown` hears that Terraform is done with the provider. It would otherwise wait two seconds, and kill it. */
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
