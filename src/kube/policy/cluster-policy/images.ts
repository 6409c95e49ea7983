import { LxpodError } from '../../../base/errors.ts';
import { isObject, type JsonObject, getOwn, setOwn, formatValue } from '../../../base/json.ts';
import { type ImageName, parseImageName } from '../engine/image-name.ts';
import type { AnyObject } from '../engine/types.ts';
import { search } from '../jmespath/search.ts';
import type { FunctionContext } from '../jmespath/signature.ts';
import { templatePath } from './autogen.ts';
import type { ImageExtractor, Rule } from './spec.ts';

export type Images = Record<string, Record<string, ImageName & { jsonPointer: string }>>;

function standardExtractors(kind: string): ImageExtractor[] {
  const path = templatePath(kind);
  if (!path) return [];
  return ['initContainers', 'containers', 'ephemeralContainers'].map((name) => ({
    name,
    path: [...path, 'spec', name, '*'].join('/'),
    key: 'name',
    value: 'image',
  }));
}

/** Builds the variable `images`, which is keyed by list, such as `containers`, and then by container name. */
export function extractImages(object: AnyObject, extractors: Rule['imageExtractors'], host: FunctionContext): Images {
  const { kind = '' } = object;
  const images: Images = {};
  for (const extractor of getOwn(extractors, kind) ?? standardExtractors(kind)) {
    const { name = 'custom', key, jmesPath } = extractor;
    const steps = extractor.path.split('/').flatMap((step) => step.trim() || []);
    const field = extractor.value ?? steps.pop() ?? '';
    for (const [pointer, parent] of mapsAt(object, steps, '')) {
      const written = getOwn(parent, field);
      if (typeof written !== 'string' || written.trim() === '') continue;
      const image = parseImageName(jmesPath ? String(search(jmesPath, written, host)) : written);
      if (!image) throw new LxpodError('invalid', `${formatValue(written)} is not an image's name`);
      const jsonPointer = `${pointer}/${field}`;
      const group = getOwn(images, name) ?? {};
      setOwn(group, key ? String(getOwn(parent, key)) : jsonPointer, { ...image, jsonPointer });
      setOwn(images, name, group);
    }
  }
  return images;
}

function* mapsAt(value: unknown, [step, ...rest]: string[], pointer: string): Generator<[string, JsonObject]> {
  if (typeof value !== 'object' || value === null) return;
  if (step === undefined) {
    if (isObject(value)) yield [pointer, value];
    return;
  }
  for (const key of step === '*' ? Object.keys(value) : [step]) {
    yield* mapsAt(getOwn(value as JsonObject, key), rest, `${pointer}/${key}`);
  }
}
