// Engines as other packagers install them, and an engine's projects. Each test has a second test host.
import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CLIENT, ENGINE } from './support/host.ts';
import { manifestFile } from './support/lxpod.ts';
import { MACHINE, OCI_POD, onNewHost } from './support/new-host.ts';
import { pod, shell } from './support/pods.ts';
import { packSmallSystem } from './support/small-system.ts';

const EXITS = manifestFile(pod('exits', shell('echo ran; exit 3')));
const READY = 'lxpod wait pod --all --for=condition=Ready --timeout=100s';
const like = (pattern) => expect.stringMatching(pattern);

describe.concurrent('an engine', { timeout: 300_000 }, () => {
  test.for([
    { packaging: 'snap', client: 'lxc', hook: '/snap/lxd/current/bin/lxd' },
    { packaging: 'zabbly', client: 'incus', hook: '/opt/incus/bin/incusd' },
  ])(
    "packaged as $packaging starts directly, and off the user's pool",
    async ({ packaging, client, hook }, { skip }) => {
      skip(packaging === 'snap' && !existsSync('/usr/bin/lxd'), "the imitation needs the distribution's LXD");
      const told = await onNewHost(
        [packaging],
        `# This host's /usr is an overlay, so it can lack what NixOS lacks.
       [ ${packaging} != zabbly ] || rm /usr/bin/{cp,true,test}
       lxpod apply -f ${manifestFile(OCI_POD)} && ${READY}
       name=$(${client} list --format=csv --columns=n)
       tell pgrep --count --exact lxc-monitor
       ${client} config get $name raw.lxc | grep -o '[^ ]* callhook' | tell uniq
       tell ${client} list --format=csv --columns=sb
       tell ${client} exec $name -- echo entered
       tell lxpod run ${EXITS} || tell echo $?
       timeout 60 ${client} stop --force $name
       lxpod reset
       ${client} query '/1.0/storage-pools?recursion=1' | tell jq -r '.[].name'`,
      );
      expect(told).toEqual(['1', `${hook} callhook`, 'RUNNING,lxpod', 'entered', 'ran', '3', 'default']);
    },
  );

  test('holds all of lxpod in the chosen project, which changes only when lxpod has nothing there', async () => {
    const told = await onNewHost(
      [ENGINE],
      `${CLIENT} project create own
       ${CLIENT} project create shares --config=features.{images,profiles,storage.volumes}=false
       ${CLIENT} project create copies
       ${CLIENT} project create tight -c restricted=true
       ${CLIENT} image import ${packSmallSystem().file} --alias small --project own
       refusal lxpod run ${EXITS} --engine-project missing
       refusal lxpod run ${EXITS} --engine-project tight

       LXPOD_ENGINE_PROJECT=own lxpod apply -f ${manifestFile(OCI_POD, ...MACHINE)} && ${READY}
       lxpod exec machine -- sh -c 'echo root >/root/f; echo claim >/v/f'
       lxpod snapshot create pod/machine first
       tell pgrep --count --exact lxc-monitor
       tell ${CLIENT} exec --project own $(${CLIENT} list --project own oci --format=csv --columns=n) -- echo entered
       ${CLIENT} list --all-projects --format=csv --columns=e | tell uniq
       tell cat /var/lib/${ENGINE}/storage-pools/default/custom/own_pvc-*/data/f
       refusal lxpod run ${EXITS} --engine-project default

       lxpod reset --keep-volumes
       refusal timeout 60 lxpod serve --engine-project shares
       # A user's copy in another project has the same name and keys.
       ${CLIENT} copy --project own --target-project copies --storage default {,}$(${CLIENT} list --project own machine -f csv -c n)
       lxpod reset --delete-volumes
       tell ${CLIENT} list --all-projects --format=csv --columns=e

       ${CLIENT} image import ${packSmallSystem().file} --alias small
       LXPOD_ENGINE_PROJECT=shares lxpod apply -f ${manifestFile(...MACHINE)} && ${READY}
       lxpod exec machine -- sh -c 'echo shared >/v/f'
       tell cat /var/lib/${ENGINE}/storage-pools/default/custom/default_pvc-*/data/f
       lxpod reset --delete-volumes
       ${CLIENT} project delete shares

       ${CLIENT} project create mixed --config=features.{images,profiles}=false
       LXPOD_ENGINE_PROJECT=mixed lxpod apply -f ${manifestFile(MACHINE[0])}
       lxpod wait pvc/data '--for=jsonpath={.status.phase}=Bound'
       refusal ${CLIENT} storage volume delete --project mixed default $(lxpod get pv -o name | cut -d/ -f2)
       lxpod reset --delete-volumes
       ${CLIENT} project delete mixed
       ls /var/log/${ENGINE} | tell grep -c oci-main || true`,
    );
    expect(told).toEqual([
      like(/has no project missing/),
      like(/project tight is too restricted/),
      '1',
      'entered',
      'own',
      'claim',
      like(/cannot change to \w+'s project default: lxpod has Pods in own/),
      like(/cannot change to \w+'s project shares: lxpod has the volume pvc-\S+ in own/),
      'copies',
      'shared',
      like(/still in use/),
      '0',
    ]);
  });
});
