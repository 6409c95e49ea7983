// The provider in the test's own process, driven as Terraform drives it, and held to Terraform's rules.
import { expect } from 'vitest';
import { readSettings } from '../../src/addons/terraform/client/settings.ts';
import { conform } from '../../src/addons/terraform/plugin/schema.ts';
import { isUnknown, isValues, formatPath } from '../../src/addons/terraform/plugin/values.ts';
import { podResource } from '../../src/addons/terraform/resource/resource.ts';

/** A configuration of the Pod `web`, with one container. Other keys of `more` become top-level attributes. */
export function web({ metadata, spec, container, ...more } = {}) {
  return {
    metadata: [{ name: 'web', ...metadata }],
    spec: [{ container: [{ name: 'main', image: 'busybox:1', ...container }], ...spec }],
    target_state: ['Pending'],
    ...more,
  };
}

export function newCall() {
  const stopping = new AbortController();
  const diagnostics = [];
  return {
    signal: stopping.signal,
    report: (each) => void diagnostics.push(each),
    diagnostics,
    interrupt: () => stopping.abort(new Error('interrupted')),
  };
}

/** For the API of `startApi`. */
export async function settingsFor({ client }, config = {}) {
  return { ...(await readSettings(config)), transport: client.transport };
}

/** Fills in null for every attribute that is not set, as Terraform does for a configuration. */
export function filled({ attributes = {}, blocks = {} }, given = {}) {
  const nested = ([name, block]) => {
    if (isUnknown(given[name])) return [name, given[name]];
    if (block.count === 'group') return [name, filled(block, given[name])];
    return [name, (given[name] ?? []).map((each) => filled(block, each))];
  };
  return Object.fromEntries([
    ...Object.keys(attributes).map((name) => [name, given[name] ?? null]),
    ...Object.entries(blocks).map(nested),
  ]);
}

/** One resource, and its `state`. */
export function manage(settings) {
  const resource = podResource(() => settings);
  const managed = {
    call: newCall(),
    state: undefined,

    async refresh() {
      managed.state &&= await resource.read(managed.state, managed.call);
      return managed.state?.values;
    },

    import(id) {
      managed.state = { values: conform(resource.schema, resource.import(id)) };
      return managed.refresh();
    },

    /** `action` is create, keep, update or replace, and `replace` has the paths that force a replacement. */
    async plan(given) {
      await managed.refresh();
      const [config, prior] = [filled(resource.schema, given), managed.state];
      const { values, requiresReplace: replace = [] } = await resource.plan({ config, prior }, managed.call);
      expectPlanToFollow(resource.schema, { config, prior: prior?.values, planned: values });
      const isSame = JSON.stringify(sorted(values)) === JSON.stringify(sorted(prior?.values));
      const action = !prior ? 'create' : isSame ? 'keep' : replace.length > 0 ? 'replace' : 'update';
      return { action, config, values, replace: replace.map(formatPath) };
    },

    async apply(given) {
      const { action, config, values: planned } = await managed.plan(given);
      if (action === 'keep') return action;
      if (action === 'replace') return managed.destroy().then(() => managed.apply(given).then(() => action));
      managed.state = await resource[action]({ config, planned, prior: managed.state }, managed.call);
      expect(managed.state.values).toEqual(withAnything(planned));
      return action;
    },

    async destroy() {
      await resource.delete(managed.state, managed.call);
      managed.state = undefined;
    },
  };
  return managed;
}

/** A plan has the configuration's blocks, and for each attribute that it sets, that value or the prior one. */
function expectPlanToFollow({ attributes = {}, blocks = {} }, { config, prior, planned }) {
  for (const name of Object.keys(attributes).filter((each) => config[each] !== null)) {
    expect([config[name], prior?.[name] ?? config[name]], name).toContainEqual(planned[name]);
  }
  for (const [name, block] of Object.entries(blocks).filter(([each]) => !isUnknown(config[each]))) {
    const [written, before, after] = [config, prior, planned].map((side) => [side?.[name]].flat());
    expect(after, name).toHaveLength(written.length);
    written.forEach((each, at) => expectPlanToFollow(block, { config: each, prior: before[at], planned: after[at] }));
  }
}

function mapLeaves(value, change) {
  if (Array.isArray(value)) return value.map((each) => mapLeaves(each, change));
  if (!isValues(value)) return change(value);
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([name, each]) => [name, mapLeaves(each, change)]));
}

const sorted = (value) => mapLeaves(value, (leaf) => leaf);
const withAnything = (value) =>
  mapLeaves(value, (leaf) => (isUnknown(leaf) ? expect.toSatisfy((each) => !isUnknown(each)) : leaf));
