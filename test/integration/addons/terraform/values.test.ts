import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { minimalConfig } from '../../../../src/addons/terraform/export.ts';
import { expandPod, flatten } from '../../../../src/addons/terraform/model/convert.ts';
import { DATA_SOURCE_MAPPINGS, POD_SCHEMA, RESOURCE_MAPPINGS } from '../../../../src/addons/terraform/model/mapping.ts';
import {
  canonicalPod,
  withDefaults,
  withoutAdmissionDefaults,
  withoutTokenVolume,
} from '../../../../src/addons/terraform/model/normalize.ts';
import { OVERRIDES } from '../../../../src/addons/terraform/model/overrides.ts';
import { validateConfig } from '../../../../src/addons/terraform/model/validate.ts';
import { decodeValue, encodeValue, UNKNOWN, valueAt } from '../../../../src/addons/terraform/plugin/values.ts';
import { getShape } from '../../../../src/kube/machinery/decode/shape.ts';
import { pod } from '../../../support/api.ts';
import { anyPod, FULL_POD, VOLUME_KINDS } from '../../../support/terraform-pods.ts';
import { web } from '../../../support/terraform-provider.ts';

const runs = (count) => ({ seed: Number(process.env.SEED ?? 8), numRuns: Number(process.env.RUNS ?? count) });

/** As a server would store it, but without the objects that HashiCorp's provider doesn't show while they are empty. */
function stored(original) {
  return JSON.parse(JSON.stringify(withDefaults(original)), (key, each) =>
    /^(dnsConfig|resources|securityContext|metadata)$/.test(key) && Object.keys(each).length === 0 ? undefined : each,
  );
}

describe('generated Pods', () => {
  test('have every kind of volume', () => {
    const [{ spec }] = fc.sample(anyPod, runs(1));
    expect(spec.volumes.map((volume) => Object.keys(volume).find((key) => key !== 'name'))).toEqual(VOLUME_KINDS);
    expect(VOLUME_KINDS).toHaveLength(30);
  });

  test("go to Terraform's values, over the wire and back", () => {
    const property = fc.property(anyPod, (original) => {
      const { pod: back, ...notes } = expandPod(
        decodeValue(encodeValue(flatten(RESOURCE_MAPPINGS, original, 'config'))),
      );
      expect(notes).toEqual({ unknown: [], problems: [] });
      expect(stored(back)).toEqual(stored(original));
    });
    fc.assert(property, runs(50));
  });

  test('mean the same as a state and as an export', () => {
    const property = fc.property(anyPod, (generated) => {
      const original = withoutAdmissionDefaults(generated);
      const canonical = canonicalPod(original);
      expect(canonicalPod(canonical)).toEqual(canonical);
      expect(canonicalPod(expandPod(minimalConfig(original)).pod)).toEqual(canonical);
    });
    fc.assert(property, runs(2));
  });
});

test('each override names a field of a Pod', () => {
  const names = new Set();
  const collect = (shape) => {
    for (const { key, shape: each } of (shape.item ?? shape).fields?.values() ?? []) {
      names.add(key).add(`${(shape.item ?? shape).name.split('.')[1]}.${key}`);
      collect(each);
    }
  };
  collect(getShape(POD_SCHEMA));
  expect(Object.keys(OVERRIDES).filter((name) => !names.has(name))).toEqual([]);
});

describe('a data source', () => {
  const spec = flatten(DATA_SOURCE_MAPPINGS, FULL_POD, 'data').spec[0];
  const volumes = Object.fromEntries(spec.volume.map((each) => [each.name, each]));

  test.each([
    ['volumes.secret.secret.0.default_mode', '0440'],
    ['volumes.configmap.config_map.0.default_mode', '00'],
    ['volumes.rbd.rbd.0.rbd_image', 'i'],
    ['volumes.fc.fc.0.target_ww_ns', ['a', 'b']],
    ['volumes.iscsi.iscsi.0.chap_auth_session', true],
    ['volumes.nfs.secret', []],
    ['spec.security_context.0.run_as_user', '0'],
    ['spec.toleration.0.toleration_seconds', ''],
    ['spec.toleration.1.toleration_seconds', '0'],
    ['spec.container.0.readiness_probe.0.tcp_socket.0.port', '80'],
    ['spec.container.0.volume_mount.1.mount_propagation', 'None'],
    ['spec.init_container.0.startup_probe.0.grpc.0.port', 9],
    ['spec.init_container.0.resources.0.limits', {}],
    ['spec.host_pid', false],
    ['spec.scheduling_gate.0.name', 'wait'],
  ])('shows %s as %j', (path, value) => {
    expect(valueAt({ spec, volumes }, path.split('.'))).toEqual(value);
  });

  test.each(['kube-api-access-x7k2p', 'default-token-x7k2p'])('hides the volume %s', (name) => {
    const containers = [{ name: 'main', volumeMounts: [{ name: 'own' }, { name }] }];
    expect(withoutTokenVolume(pod('a', { containers, volumes: [{ name }, { name: 'own' }] })).spec).toEqual({
      containers: [{ name: 'main', volumeMounts: [{ name: 'own' }] }],
      volumes: [{ name: 'own' }],
    });
  });
});

test("an import or an export keeps a volume that only has a token's name", () => {
  const volumes = [{ name: 'kube-api-access-x7k2p', emptyDir: {} }];
  expect(withoutAdmissionDefaults(pod('a', { volumes })).spec.volumes).toEqual(volumes);
});

describe('validation', () => {
  const complaints = (given) => validateConfig(web(given)).map(({ summary, detail }) => `${summary}: ${detail}`);
  const secret = (fields) => ({ spec: { volume: [{ name: 'v', secret: [{ secret_name: 's', ...fields }] }] } });
  const mount = { volume_mount: [{ name: 'v', mount_path: '/v' }] };

  test.each([
    [{ metadata: { name: 'Web' } }, /^Invalid metadata\[0\].name: .*RFC 1123/],
    [{ metadata: { labels: { a: 'b c' } } }, /^Invalid metadata\[0\].labels: .*b c/],
    [{ container: { port: [{ container_port: 70000 }] } }, /container\[0\].port\[0\].container_port: .*65535/],
    [{ container: { resources: [{ limits: { cpu: 'lots' } }] } }, /resources\[0\].limits: \["cpu"\]: .*lots/],
    [{ container: mount }, /volume_mount\[0\].name: .*"v"/],
    [{ spec: { restart_policy: 'always' } }, /^Invalid spec\[0\].restart_policy: .*Always/],
    [{ spec: { termination_grace_period_seconds: 1.5 } }, /termination_grace_period_seconds: .*1.5/],
    [{ spec: { security_context: [{ run_as_user: 'root' }] } }, /run_as_user: "root" is not a whole number/],
    [secret({ default_mode: '644' }), /default_mode: "644" is not a mode/],
    [secret({ default_mode: '01777' }), /default_mode: .*0777/],
    [{ spec: { volume: [{ name: 'v', local: [{ path: '/v' }] }] } }, /local: A Pod has no such volume/],
    [{ container: { name: 'Main', image: UNKNOWN } }, /container\[0\].name: /],
    [{ spec: { volume: UNKNOWN }, container: { port: [{ container_port: 70000 }] } }, /container_port: /],
  ])('refuses %j', (given, pattern) => {
    expect(complaints(given)).toEqual([expect.stringMatching(pattern)]);
  });

  test('finds no error in a valid Pod, whichever of its values is unknown', () => {
    const config = minimalConfig(FULL_POD);
    const places = (block) =>
      Object.entries(block).flatMap(([name, value]) => {
        if (value === null || value.length === 0) return [];
        const inner = Array.isArray(value) && typeof value[0] === 'object' ? value.flatMap(places) : [];
        return [{ block, name, value }, ...inner];
      });
    const all = places(config);
    expect(all.length).toBeGreaterThan(400);
    const found = all.flatMap(({ block, name, value }) => {
      block[name] = UNKNOWN;
      const diagnostics = validateConfig(config);
      block[name] = value;
      return diagnostics.map(({ summary, detail }) => `with ${name} unknown: ${summary}: ${detail}`);
    });
    expect(found).toEqual([]);
  });
});
