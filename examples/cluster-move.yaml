# Moves the Cluster "paris" into the cluster that the Secret paris-kubeconfig reaches: itself.
apiVersion: theseus.dev/v1alpha1
kind: ClusterMove
metadata:
  name: paris
  namespace: edge
  annotations:
    theseus.dev/approve-commit: 'true'
spec:
  clusterName: paris
