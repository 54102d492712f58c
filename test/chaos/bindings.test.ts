import { deployment, object, useBindingStage } from '../support/bindings.ts';
import { breachesOf, LAB, underChaos } from '../support/chaos.ts';
import { eventually } from '../support/eventually.ts';
import { frontMembers } from '../support/members.ts';

const stage = useBindingStage({ ...LAB, podStartMs: 300 });
const CONFIG = object('v1', 'ConfigMap', 'config', { data: { greeting: 'hello' } });
const WEB = deployment(4, { podSpec: { volumes: [{ name: 'config', configMap: { name: 'config' } }] } });
const only = (name) => ({ propagateDeps: true, clusters: [{ name, replicas: 4 }] });

underChaos(stage, {
  name: 'bindings',
  guard: {
    name: 'the wait for the receiver',
    file: 'rules/bindings/moves.js',
    from: 'Math.min(missing, site.held - site.wanted)',
    to: '0',
  },
  expected: {
    ready: [0, 4],
    configs: [undefined, CONFIG.data],
    works: Array(2).fill(['karmada-es-member2', true]),
    phases: ['Completed', 'Completed'],
  },
  proxies: () => frontMembers(stage),
  async prepare() {
    const team = await stage.team();
    await team.create(CONFIG);
    await team.spread(WEB, only('member1'));
    await eventually(() => expect(team.witness.counts()).toEqual([4, 0]));
    team.witness.mark();
    return {
      manifest: team.binding(WEB, only('member2')),
      recreate: () => team.delete(CONFIG).then(() => team.create(CONFIG)),
      breaches: () => breachesOf({ 'ready replicas': [team.witness.fewest, (count) => count >= 4] }),
      outcome: async () => ({
        ready: team.witness.counts(),
        replicas: (await team.copies(WEB)).map((copy) => copy?.spec.replicas),
        configs: (await team.copies(CONFIG)).map((copy) => copy?.data),
        works: (await team.works()).map(({ metadata, status }) => [metadata.namespace, status.healthy]),
        phases: await Promise.all(
          [WEB, CONFIG].map(async (each) => (await team.find(team.binding(each))).status.phase),
        ),
        requiredBy: (await team.find(team.binding(CONFIG))).spec.requiredBy.map(({ name, clusters }) => [
          name,
          clusters,
        ]),
        template: (await team.find(WEB)).status,
      }),
    };
  },
});
