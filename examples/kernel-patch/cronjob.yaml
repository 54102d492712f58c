# The template for the Job that patches one node. Apply it with kubectl.
apiVersion: v1
kind: Namespace
metadata:
  name: node-maintenance
  labels:
    # Whoever can create a pod in this namespace is root on every node.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kernel-patch
  namespace: node-maintenance
spec:
  # It never runs by itself: Theseus makes one Job from it for each drained node.
  suspend: true
  schedule: '0 0 1 1 *'
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          hostPID: true
          automountServiceAccountToken: false
          containers:
            - name: patch
              image: debian:12-slim
              securityContext:
                privileged: true
              resources:
                requests: { cpu: 100m, memory: 256Mi }
              # The script runs in the namespaces of the node's init process. It is for Debian and Ubuntu.
              command: [nsenter, --target=1, --mount, --uts, --ipc, --net, --pid, --, sh, -euc]
              args:
                - |
                  echo "Patching $THESEUS_NODE_NAME, which runs $(uname -r)"
                  export DEBIAN_FRONTEND=noninteractive
                  # The metapackages, such as linux-image-amd64, which depend on the newest kernel.
                  kernels=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'linux-image-[a-z]*' |
                    sed -n '/-[0-9]/d; s/^installed //p')
                  [ -n "$kernels" ] || { echo 'No kernel metapackage is installed.' >&2; exit 1; }
                  apt-get update
                  apt-get -o DPkg::Lock::Timeout=300 install --yes --only-upgrade $kernels
                  # Always, since the rollout waits for a new boot ID.
                  systemctl reboot
