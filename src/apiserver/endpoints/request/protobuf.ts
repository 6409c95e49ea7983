// Decodes a body in Kubernetes' protobuf to the JSON that the client would otherwise have sent.
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { fromInteger, getOwn, type JsonObject, parseJson, setOwn } from '../../../base/json.ts';
import { hasZeroValueRules } from '../../../kube/machinery/decode/shape.ts';
import { shortName } from '../../../kube/machinery/schema/schema.ts';
import { MESSAGES } from './protobuf.gen.ts';

/** `type` names a scalar or a message. In JSON, the fields of an `embedded` message appear in its parent. */
type FieldSpec = readonly [key: string, type: string, shape?: 'list' | 'map' | 'embedded'];
type Fields = Readonly<Record<number, FieldSpec>>;

const MAGIC = Buffer.from('k8s\0');
const ENVELOPE: Fields = { 1: ['type', 'bytes'], 2: ['content', 'bytes'] };
const TYPE: Fields = { 1: ['apiVersion', 'string'], 2: ['kind', 'string'] };

const SCALARS: Readonly<Record<string, (reader: BinaryReader) => unknown>> = {
  bool: (reader) => reader.bool(),
  int32: (reader) => reader.int32(),
  int64: (reader) => fromInteger(BigInt(reader.int64())),
  double: (reader) => reader.double(),
  string: (reader) => reader.string(),
  bytes: (reader) => Buffer.from(reader.bytes()).toString('base64'),
};

/** Every other type is length-delimited. */
const WIRE_TYPES: Readonly<Record<string, WireType>> = {
  bool: WireType.Varint,
  int32: WireType.Varint,
  int64: WireType.Varint,
  double: WireType.Bit64,
};

/** The messages whose JSON form is not an object of their fields. */
const JSON_FORMS: Readonly<Record<string, (message: JsonObject) => unknown>> = {
  Quantity: ({ string }) => string,
  IntOrString: ({ type, intVal = 0, strVal = '' }) => (type ? strVal : intVal),
  Time: ({ seconds }) => timeOf(seconds, ''),
  MicroTime: ({ seconds, nanos = 0 }) => timeOf(seconds, `.${String(nanos).padStart(9, '0').slice(0, 6)}`),
  RawExtension: ({ raw }) => jsonOf(raw),
  FieldsV1: ({ Raw }) => jsonOf(Raw),
  ExtraValue: ({ items = [] }) => items,
  JSON: ({ raw }) => jsonOf(raw),
  JSONSchemaPropsOrArray: ({ schema, jSONSchemas }) => jSONSchemas ?? schema,
  JSONSchemaPropsOrBool: ({ schema, allows = false }) => schema ?? allows,
  JSONSchemaPropsOrStringArray: ({ schema, property }) => property ?? schema,
};

const parsed = new Map<string, Fields>();

export function hasMessage(definition: string): boolean {
  return Object.hasOwn(MESSAGES, definition);
}

/** Decodes the message with this OpenAPI name. Throws if the body holds anything else. */
export function decodeProtobuf(body: Buffer, definition: string): JsonObject {
  if (!body.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error('it does not begin with "k8s"');
  const { type, content } = readMessage(body.subarray(MAGIC.length), ENVELOPE);
  const { apiVersion, kind } = readMessage(bytesOf(type), TYPE);
  const expected = unqualified(definition);
  if (kind && kind !== expected) throw new Error(`its kind is ${JSON.stringify(kind)}, not "${expected}"`);
  return { apiVersion, kind, ...(readNamed(bytesOf(content), definition) as JsonObject) };
}

function readNamed(bytes: Uint8Array, name: string): unknown {
  const fields = parsed.get(name) ?? (JSON.parse(MESSAGES[name] ?? '{}') as Fields);
  parsed.set(name, fields);
  const message = readMessage(bytes, fields);
  const toJson = getOwn(JSON_FORMS, unqualified(name));
  if (toJson) return toJson(message);
  // Go sends an unset string as an empty one. Where the schema knows Go's zero values, its decoder drops them later.
  if (hasZeroValueRules(shortName(name))) return message;
  return Object.fromEntries(Object.entries(message).filter(([, value]) => value !== ''));
}

function readMessage(bytes: Uint8Array, fields: Fields): JsonObject {
  const reader = new BinaryReader(bytes);
  const message: JsonObject = {};
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    if (wireType === WireType.StartGroup) throw new Error(`field ${number} is a group`);
    const [key, type, shape] = fields[number] ?? [];
    if (key === undefined || type === undefined) {
      // A newer client sends its new fields even when they are empty. Only one that is set is reported as unknown.
      if (reader.skip(wireType).some(Boolean)) message[`#${number}`] = true;
      continue;
    }
    const expected = (shape === 'map' ? undefined : WIRE_TYPES[type]) ?? WireType.LengthDelimited;
    const isPacked = shape === 'list' && wireType !== expected && wireType === WireType.LengthDelimited;
    if (!isPacked && wireType !== expected) throw new Error(`${key} has the wrong wire type`);
    if (shape === 'map') {
      const entry = readMessage(reader.bytes(), { 1: ['key', 'string'], 2: ['value', type] });
      setOwn<unknown>((message[key] ??= {}) as JsonObject, (entry.key ?? '') as string, entry.value ?? null);
    } else if (shape === 'list') {
      const items = (message[key] ??= []) as unknown[];
      if (!isPacked) items.push(readValue(reader, type));
      else
        for (const packed = new BinaryReader(reader.bytes()); packed.pos < packed.len;)
          items.push(readValue(packed, type));
    } else if (shape === 'embedded') Object.assign(message, readValue(reader, type));
    else message[key] = readValue(reader, type);
  }
  return message;
}

function readValue(reader: BinaryReader, type: string): unknown {
  const scalar = getOwn(SCALARS, type);
  return scalar ? scalar(reader) : readNamed(reader.bytes(), type);
}

function unqualified(name: string): string {
  return name.slice(name.lastIndexOf('.') + 1);
}

function bytesOf(base64: unknown): Buffer {
  return Buffer.from(typeof base64 === 'string' ? base64 : '', 'base64');
}

function jsonOf(base64: unknown): unknown {
  return base64 ? parseJson(bytesOf(base64).toString()) : null;
}

function timeOf(seconds: unknown, fraction: string): string | null {
  return typeof seconds === 'number' ? new Date(1000 * seconds).toISOString().replace('.000', fraction) : null;
}
