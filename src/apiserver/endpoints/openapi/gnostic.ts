// Encodes an OpenAPI v2 document as the protobuf message `openapi.v2.Document` of gnostic, which client-go asks for. It
// has only the fields that document.ts can produce.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { getOwn, type JsonNumber, stringifyJson } from '../../../base/json.ts';

/** Writes a JSON value as the field with this number. */
type Encoder = { write(writer: BinaryWriter, field: number, value: unknown): unknown }['write'];
type Fields = Readonly<Record<string, readonly [field: number, encoder: Encoder]>>;

const string: Encoder = (writer, field, value: string) => writer.tag(field, WireType.LengthDelimited).string(value);
const bool: Encoder = (writer, field, value: boolean) => writer.tag(field, WireType.Varint).bool(value);
const int64: Encoder = (writer, field, value: JsonNumber) => writer.tag(field, WireType.Varint).int64(value);
const double: Encoder = (writer, field, value: JsonNumber) => writer.tag(field, WireType.Bit64).double(Number(value));

function nested(content: (writer: BinaryWriter, value: never) => unknown): Encoder {
  return (writer, field, value) => {
    content(writer.tag(field, WireType.LengthDelimited).fork(), value as never);
    writer.join();
  };
}

/** A message with one field, which is how gnostic spells a union or a map. */
function wrapped(field: number, encoder: Encoder): Encoder {
  return nested((writer, value) => encoder(writer, field, value));
}

function repeated(encoder: Encoder): Encoder {
  return (writer, field, values: unknown[]) => values.forEach((value) => encoder(writer, field, value));
}

/** An object's entries, each as a message with a name and a value. */
function named(encoder: Encoder): Encoder {
  const entries = repeated(message({ 0: [1, string], 1: [2, encoder] }));
  return (writer, field, object: object) => entries(writer, field, Object.entries(object));
}

/** The keys that begin with `x-` go to the field `extensions`. */
function message(fields: Fields, extensions?: number): Encoder {
  return nested((writer, object: object) => writeFields(writer, object, fields, extensions));
}

function writeFields(writer: BinaryWriter, object: object, fields: Fields, extensions?: number): void {
  for (const [key, value] of Object.entries(object) as [string, unknown][]) {
    if (value === undefined) continue;
    const known = getOwn(fields, key);
    if (known) known[1](writer, known[0], value);
    else if (extensions && key.startsWith('x-')) namedAny(writer, extensions, { [key]: value });
  }
}

/** Any value is held as YAML, of which JSON is a part. */
const any = wrapped(2, (writer, field, value) => string(writer, field, stringifyJson(value)));
const namedAny = named(any);

const schema: Encoder = nested((writer, object: object) => writeFields(writer, object, SCHEMA, 31));
const schemaOrBool = nested((writer, value) =>
  typeof value === 'boolean' ? bool(writer, 2, value) : schema(writer, 1, value),
);
const SCHEMA: Fields = {
  $ref: [1, string],
  format: [2, string],
  title: [3, string],
  description: [4, string],
  multipleOf: [6, double],
  maximum: [7, double],
  exclusiveMaximum: [8, bool],
  minimum: [9, double],
  exclusiveMinimum: [10, bool],
  maxLength: [11, int64],
  minLength: [12, int64],
  pattern: [13, string],
  maxItems: [14, int64],
  minItems: [15, int64],
  maxProperties: [17, int64],
  minProperties: [18, int64],
  required: [19, repeated(string)],
  enum: [20, repeated(any)],
  additionalProperties: [21, schemaOrBool],
  type: [22, wrapped(1, string)],
  items: [23, wrapped(1, schema)],
  properties: [25, wrapped(1, named(schema))],
};

/** By the parameter's `in`. */
const PARAMETERS = {
  body: wrapped(1, message({ name: [2, string], in: [3, string], required: [4, bool], schema: [5, schema] })),
  query: wrapped(2, wrapped(3, message({ in: [2, string], name: [4, string], type: [6, string] }))),
  path: wrapped(2, wrapped(4, message({ required: [1, bool], in: [2, string], name: [4, string], type: [5, string] }))),
};
const parameters = repeated(
  wrapped(1, (writer, field, value: { in: keyof typeof PARAMETERS }) => PARAMETERS[value.in](writer, field, value)),
);

const response = wrapped(1, message({ description: [1, string], schema: [2, wrapped(1, schema)] }));
const operation = message(
  {
    produces: [6, repeated(string)],
    consumes: [7, repeated(string)],
    parameters: [8, parameters],
    responses: [9, wrapped(1, named(response))],
  },
  13,
);
const pathItem = message({
  get: [2, operation],
  put: [3, operation],
  post: [4, operation],
  delete: [5, operation],
  patch: [8, operation],
  parameters: [9, parameters],
});
const DOCUMENT: Fields = {
  swagger: [1, string],
  info: [2, message({ title: [1, string], version: [2, string] })],
  paths: [8, wrapped(2, named(pathItem))],
  definitions: [9, wrapped(1, named(schema))],
};

export function encodeDocument(document: object): Uint8Array {
  const writer = new BinaryWriter();
  writeFields(writer, document, DOCUMENT);
  return writer.finish();
}
