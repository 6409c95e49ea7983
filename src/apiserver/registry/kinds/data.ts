import type { ConfigMap, Secret } from '../../../kube/manifest/kinds.ts';
import type { Strategy } from './behaviour.ts';
import { AGE, NAME } from './columns.ts';

const countKeys = (...maps: (object | undefined)[]): number => maps.flatMap((map = {}) => Object.keys(map)).length;

export const CONFIG_MAP: Strategy<ConfigMap> = {
  columns: [NAME, { name: 'Data', cell: ({ data, binaryData }) => countKeys(data, binaryData) }, AGE],
};

export const SECRET: Strategy<Secret> = {
  columns: [
    NAME,
    { name: 'Type', cell: ({ type = '' }) => type },
    { name: 'Data', cell: ({ data }) => countKeys(data) },
    AGE,
  ],
  selectableFields: { type: ({ type }) => type },
};
