import fc from 'fast-check';
import { capacityOf, demandOf, plus, quantity, requestsOf, roomFor, roomOn } from '../../src/rules/room.ts';
import { SEEDED } from './builders.ts';

const asking = (requests, more = {}) => ({ resources: { requests }, ...more });

function capacity({ labels, taints, allocatable = { cpu: '4', memory: '8Gi', pods: '10' } } = {}) {
  return capacityOf({ metadata: { name: 'n1', labels }, spec: { taints }, status: { allocatable } });
}

test.each([
  ['100m', 3, 100],
  ['2.007', 3, 2007],
  ['.5', 3, 500],
  ['1n', 3, 1],
  ['1.5Gi', 0, 1.5 * 2 ** 30],
  ['129M', 0, 129e6],
  ['12e3', 0, 12_000],
  ['1E', 0, 1e18],
  ['1E3', 0, 1000],
  ['1288490188800m', 0, 1288490189],
  ['plenty', 0, 0],
])('the quantity %s at scale %i is %i', (text, scale, value) => {
  expect(quantity(text, scale)).toBe(value);
});

test('a pod needs its largest moment, with the sidecars started by then, and its overhead', () => {
  const spec = {
    initContainers: [
      asking({ cpu: '1' }),
      asking({ cpu: '200m', memory: '10' }, { restartPolicy: 'Always' }),
      asking({ cpu: '900m' }),
    ],
    containers: [asking({ cpu: '100m', memory: '100' }), asking({ memory: '50' }), {}],
    overhead: { cpu: '5m' },
  };
  expect(requestsOf(spec)).toEqual({ cpu: 1105, memory: 160, pods: 1 });
  expect(requestsOf({ ...spec, ...asking({ cpu: '2' }) })).toEqual({ cpu: 2005, memory: 160, pods: 1 });
});

test('the scarcest resource decides, the pod count and extended resources included', () => {
  const room = (requests) => roomOn(capacity(), demandOf({ containers: [asking(requests)] }));
  expect(
    [{ cpu: '1' }, { cpu: '1', memory: '3Gi' }, { cpu: '0' }, { 'example.com/gpu': '1' }].map(room),
  ).toEqual([4, 2, 10, 0]);
});

test.each([
  [[], 'NoSchedule', 0],
  [[], 'PreferNoSchedule', 10],
  [[{ operator: 'Exists' }], 'NoExecute', 10],
  [[{ key: 'team', value: 'a' }], 'NoSchedule', 10],
  [[{ key: 'team', value: 'b' }], 'NoSchedule', 0],
  [[{ key: 'team', operator: 'Exists', effect: 'NoExecute' }], 'NoSchedule', 0],
])('tolerations %j against a %s taint leave room for %i', (tolerations, effect, room) => {
  expect(roomOn(capacity({ taints: [{ key: 'team', value: 'a', effect }] }), demandOf({ tolerations }))).toBe(
    room,
  );
});

test('a node must meet the whole selector, and one term of the affinity', () => {
  const node = capacity({ labels: { zone: 'a' } });
  const inZone = (zone) => ({ matchExpressions: [{ key: 'zone', operator: 'In', values: [zone] }] });
  const within = (...nodeSelectorTerms) => ({
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  });
  const fits = (spec) => roomOn(node, demandOf(spec)) > 0;
  expect(fits({ nodeSelector: { zone: 'a' }, ...within(inZone('b'), inZone('a')) })).toBe(true);
  expect(fits({ nodeSelector: { zone: 'a', disk: 'ssd' } })).toBe(false);
  expect(fits(within(inZone('b'), {}))).toBe(false);
  expect(fits(within({ matchFields: [{ key: 'metadata.name', operator: 'NotIn', values: ['n1'] }] }))).toBe(
    false,
  );
});

test('the room is exactly how many pods can be added one by one', () => {
  const amounts = (most) => fc.record({ cpu: fc.nat(most), memory: fc.nat(most), pods: fc.nat(most / 100) });
  const nodes = fc.array(fc.record({ allocatable: amounts(4000), used: amounts(2000) }), { maxLength: 5 });
  fc.assert(
    fc.property(nodes, amounts(500), (sizes, wanted) => {
      const requests = { ...wanted, pods: 1 };
      let placed = 0;
      for (const { allocatable, used } of sizes) {
        const holds = (total) =>
          Object.keys(total).every((name) => !requests[name] || total[name] <= allocatable[name]);
        for (let total = plus(used, requests); holds(total); total = plus(total, requests)) placed++;
      }
      const cluster = sizes.map((size) => ({ ...capacity(), ...size }));
      expect(roomFor({ ...demandOf({}), requests }, cluster)).toBe(placed);
    }),
    SEEDED,
  );
});
