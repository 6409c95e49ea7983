import { OTHER_FIELDS, ROWS } from './podspec.ts';

function section(object) {
  const rows = ROWS.filter((row) => row.object === object).map(({ field, lxe, only, how }) => {
    return `| \`${field}\` | ${lxe} | yes | ${only === 'oci' ? 'does not apply' : 'yes'} | ${how} |`;
  });
  return `## ${object}

| Field | LXE | lxpod, OCI image | lxpod, system image | How |
| --- | --- | --- | --- | --- |
${rows.join('\n')}`;
}

export function podSpecTable() {
  return `# PodSpec fields under kubelet

These are the fields that LXE's documentation lists, with what it says of each. Every "yes" for lxpod is a test with a
real kubelet, named after its field, that runs on Incus and on LXD: \`scripts/test kubelet\`. For Pods without a cluster,
see \`lxpod fields\`.

\`npm run generate podspec\` makes this page from test/kubelet/podspec.ts.

${section('PodSpec')}

${section('Container')}

## Fields that need nothing more of a runtime

The control plane or kubelet acts on ${OTHER_FIELDS.map((field) => `\`${field}\``).join(', ')}.
`;
}
