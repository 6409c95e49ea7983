import { readFileSync } from 'node:fs';
import { dump } from 'js-yaml';
import { check, read, validate } from '../../src/cmd/library.ts';

export const fixtureText = (name) => readFileSync(`${import.meta.dirname}/fixtures/${name}.yaml`, 'utf8');
export const objectsIn = (text) => read(text).manifests.map(({ object }) => object);
export const fixtures = objectsIn(fixtureText('objects'));
export const [cacheDefinition, cache] = objectsIn(fixtureText('custom'));

/** A copy of an object with values set by dotted path; `undefined` removes one. */
export function changed(original, changes) {
  const object = structuredClone(original);
  for (const [path, value] of Object.entries(changes)) {
    const steps = path.split('.');
    const last = steps.pop();
    const target = steps.reduce((parent, step) => (parent[step] ??= {}), object);
    if (value === undefined) delete target[last];
    else target[last] = value;
  }
  return object;
}

/** A fixture by `Kind/name`, or the first of a kind. */
export function fixture(id, changes = {}) {
  const [kind, name] = id.split('/');
  const named = ({ metadata }) => !name || (metadata.name ?? metadata.generateName) === name;
  return changed(
    fixtures.find((object) => object.kind === kind && named(object)),
    changes,
  );
}

export const summary = (errors) => errors.map(({ type, field }) => `${type} ${field}`);
export const errorsOf = (object, options) => summary(validate(object, options));
export const checkText = (text) => check([{ file: 'test.yaml', text }]);
export const checkObjects = (...objects) => checkText(objects.map((object) => dump(object)).join('---\n'));

export const POD = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: web
      image: nginx
`;
export const [pod] = objectsIn(POD);
