// The OpenAPI documents of the local API and of a real kube-apiserver.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { send, startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { PUBLISHED_CRD } from '../support/published-crd.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const DELETE_OPTIONS = 'io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions';

describe.runIf(has('Kubernetes'))('OpenAPI', () => {
  let servers;
  beforeAll(async () => {
    servers = await Promise.all([startApi(), startKubeApiserver()]);
    const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
    for (const { client } of servers) await send(client.transport, { method: 'POST', path, body: PUBLISHED_CRD });
  });
  afterAll(() => Promise.all(servers.map((server) => server.close())));

  /** Drops the descriptions, which lxpod has for few built-in fields. A property named `description` is an object. */
  const parse = (text) =>
    JSON.parse(text, (key, value) => {
      if (key === 'description' && typeof value === 'string') return undefined;
      return value?.allOf?.[0]?.$ref && Object.keys(value).length === 1 ? value.allOf[0] : value;
    });
  const read = (path, kind) =>
    Promise.all(
      servers.map(({ client }) =>
        eventually(async () => {
          const { text } = await send(client.transport, { method: 'GET', path });
          expect(text.includes(`.${kind}"`)).toBe(true);
          return parse(text);
        }),
      ),
    );

  test.each([
    ['/openapi/v2', 'Oven'],
    ['/openapi/v3/apis/example.org/v1', 'Oven'],
    ['/openapi/v3/apis/example.org/v2', 'Oven'],
    ['/openapi/v3/apis/apps/v1', 'Deployment'],
  ])('%s has the same schemas and operations', async (path, kind) => {
    const [ours, theirs] = await read(path, kind);
    const [ourSchemas, theirSchemas] = [ours, theirs].map((each) => each.definitions ?? each.components.schemas);
    // These belong to the paths of watches and of discovery, which lxpod doesn't list.
    const isOfOtherPath =
      /\.(WatchEvent|RawExtension|API(Resource|Group|Versions)\w*|\w+ForDiscovery|Server\w+CIDR|Info)$/;
    // Which groups this names depends on the part of kube-apiserver that made the document.
    for (const schemas of [ourSchemas, theirSchemas]) delete schemas[DELETE_OPTIONS]['x-kubernetes-group-version-kind'];
    for (const name of Object.keys(theirSchemas).filter((each) => !isOfOtherPath.test(each)))
      expect.soft(ourSchemas[name], name).toEqual(theirSchemas[name]);

    const operations = ({ paths }, isWanted) =>
      Object.entries(paths)
        .filter(([each]) => isWanted(each))
        .flatMap(([each, item]) =>
          Object.entries(item).flatMap(([method, operation]) => {
            const { 'x-kubernetes-action': action, 'x-kubernetes-group-version-kind': type } = operation;
            const isListed = action && method !== 'head' && method !== 'options';
            return isListed ? `${method} ${each} ${action} ${type.group} ${type.version} ${type.kind}` : [];
          }),
        )
        .sort();
    const isShared = (each) => !/\/watch\/|\{path\}|componentstatuses|\/bindings$/.test(each);
    expect(operations(ours, (each) => each in theirs.paths)).toEqual(operations(theirs, isShared));
  });
});
