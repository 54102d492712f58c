# Patches and reboots every node labelled pool=workers: one zone at a time, two nodes at once.
apiVersion: navarchos.pusher.com/v1alpha1
kind: NodeRollout
metadata:
  name: kernel-patch
spec:
  nodeSelectors:
    - matchLabels:
        pool: workers
  strategy:
    topologyKey: topology.kubernetes.io/zone
    maxUnavailable: 2
    hooks:
      afterDrain:
        cronJob: { namespace: node-maintenance, name: kernel-patch }
        onNode: true
        timeout: 20m
    waitForReboot: true
    replacementTimeout: 15m
    afterDrain: Uncordon
    # A node that does not come back stays cordoned, and the rollout waits for a person.
    onFailure: Pause
