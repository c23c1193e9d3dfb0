image:
  repository: ""  # required: build deploy/Dockerfile and push it to a registry of your own
  tag: ""  # default: the chart's appVersion
  pullSecrets: []

# One per shard, and one more to stand by.
replicas: 2

# qhat's settings file (docs/settings.md). It becomes a ConfigMap, so put no secret here.
settings:
  bootstrap: ""
  predictions: ""
  labels: ""
  output: ""

# An existing Secret, whose keys become files in /etc/qhat/secrets. Name them in the settings, as in
#   sasl_password_file: /etc/qhat/secrets/password
secret: ""

# An existing ConfigMap, whose keys become files in /etc/qhat/files: a calibration file, say.
files: ""

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}

# The local store outlasts a restart of the container. With `storeVolume` it can outlast the pod too, which only saves
# time. That is a volume source that follows the pod's fsGroup, such as {persistentVolumeClaim: {claimName: qhat}}.
# Pods can share one, if its file system has working locks.
storeSize: 10Gi
storeVolume: {}

# For a cloud's workload identity, as MSK's IAM needs: annotations: {eks.amazonaws.com/role-arn: ...}
serviceAccount:
  create: true
  name: ""  # default: the release's own if it is created, and else the namespace's default
  annotations: {}

podAnnotations: {}

# Further variables, as in a pod's spec: [{name: AWS_REGION, value: eu-west-1}]
env: []

# These two need the Prometheus Operator. `labels` are for its selectors.
serviceMonitor: {enabled: true, labels: {}}
prometheusRule:
  enabled: true
  labels: {}
  runbookUrl: ""  # where alerts link to; default: /runbook of this release's service, which opens only inside the cluster

nodeSelector: {}
tolerations: []
affinity: {}
