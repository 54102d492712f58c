# Drains every node labelled pool=old, one at a time, and leaves each cordoned.
apiVersion: navarchos.pusher.com/v1alpha1
kind: NodeRollout
metadata:
  name: old-pool
spec:
  nodeSelectors:
    - matchLabels:
        pool: old
