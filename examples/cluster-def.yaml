# Has Argo CD deploy the cluster "paris", and then hands its management over to the cluster itself.
apiVersion: gitops.kanod.io/v1alpha1
kind: ClusterDef
metadata:
  name: paris
  namespace: edge
spec:
  source:
    repository: https://git.example.com/edge/clusters.git
    branch: main
    path: paris
  credentialName: git
  configurationName: site
  createArgocdClusterSecret: true
  poolUserList:
    paris:
      username: edge
      address: https://broker.example.com
      brokerConfig: broker-ca
      brokerCredentials: broker
  pivotInfo:
    pivot: true
    kanodName: kanod
    kanodNamespace: kanod
    ironicItf: ens4
    bareMetalPoolList: [paris]
    byoHostPoolUsed: true
    networkList: [paris]
    dhcpConfigList: [paris]
    ippoolList: [paris]
