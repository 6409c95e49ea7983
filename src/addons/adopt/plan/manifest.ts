// Writes an adoption's manifest, with comments that say what else the machine consists of.
import { escapeControlCharacters } from '../../../base/text.ts';
import { formatYaml } from '../../../kube/manifest/format-yaml.ts';
import type { Plan } from './plan.ts';

/** The keys whose values may be secret. */
const PRIVATE_KEYS = /^(user\.(?!lxpod\.)|cloud-init\.)/;

export function formatManifest(plan: Plan, { instance, client }: { instance: string; client: string }): string {
  const { root, claims, profile, omissions } = plan;
  const paragraphs = [
    [
      `Adopted from the instance ${instance}. Set replicas to 0 to switch the machine off.`,
      `Its root is the claim ${root.claim}, so the image is only a name.`,
      ...claims.map(({ name }) => `The claim ${name} has more of its data.`),
      'Claims are not in this file, so deleting what it declares keeps the data.',
    ],
    ...(profile ? [describeProfile(profile, client)] : []),
    ...(omissions.length > 0
      ? [['Not carried over:', ...omissions.map((each) => `- ${each.subject}: ${each.reason}`)]]
      : []),
  ];
  const lines = paragraphs.flatMap((paragraph) => ['', ...paragraph]).slice(1);
  const comment = escapeControlCharacters(lines.join('\n')).split(/[\n\u2028\u2029]/);
  return `${comment.map((line) => `# ${line}`.trimEnd()).join('\n')}\n${formatYaml(plan.deployment)}`;
}

function describeProfile({ name, config, devices }: NonNullable<Plan['profile']>, client: string): string[] {
  const shown = Object.entries(config).map(
    ([key, value]) => [key, PRIVATE_KEYS.test(key) ? '(not shown)' : value] as const,
  );
  const yaml = formatYaml({ config: Object.fromEntries(shown), devices }).trimEnd();
  return [
    `What a Pod has no field for is in a profile. \`${client} profile edit ${name}\` changes it. It began as:`,
    yaml.replace(/^/gm, '  '),
  ];
}
