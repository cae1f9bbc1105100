# A release is one relay or one proxy, and its objects have the release's name.
# A secret below is written {name: SECRET, key: KEY}, and names a Secret that exists already.

# Required: relay or proxy.
mode: ""
# Required: the name under which you pushed the result of "docker build --target static".
image: ""
imagePullSecrets: []
replicas: 3

# Required: the topic that holds the IDs or the keys.
topic: ""
# How long an ID is remembered, such as 96h. By default, 168h for the exactly-once relay and 24h for the proxy, or 744h with --webhook.
ttl: ""
# Further flags, such as --id-field=order.id or --require-key.
extraArgs: []

relay:
  # Required: the topics to copy, the topic to write, and the consumer group.
  from: []
  to: ""
  group: ""
  # Copy without transactions.
  atLeastOnce: false

proxy:
  # Required: the service, such as http://payments:8000.
  upstream: ""
  # The header that tells callers apart. Required, unless extraArgs has --webhook or --no-scope-header.
  scopeHeader: ""
  # The grace period follows from these and kafka.timeoutSeconds.
  upstreamTimeoutSeconds: 60
  clientTimeoutSeconds: 30
  # The port of the Service.
  port: 80

kafka:
  # Required: a list of HOST:PORT.
  brokers: []
  timeoutSeconds: 30
  # As for -X, such as security.protocol: sasl_ssl.
  properties: {}
  # Properties whose values are secrets, such as sasl.password: {name: kafka-user, key: password}.
  secretProperties: {}
  # Secrets with PEM files: the brokers' authority, and the client's certificate and key.
  ca: {}
  certificate: {}
  key: {}
  # A secret with an OAUTHBEARER token, which is read again at each refresh.
  token: {}
  # Log in to Amazon MSK with the pod's IAM role. See serviceAccount.annotations.
  awsMskIam: false

# For a relay that reads IDs from Avro or Protobuf.
schemaRegistry:
  url: ""
  # A secret with USER:PASSWORD, or one with a bearer token.
  user: {}
  token: {}
  # Secrets with PEM files.
  ca: {}
  certificate: {}
  key: {}

# Each replica's volume. Size it for the whole window, which a replica holds when the others are away:
# about 34 bytes an ID for the relay, and the responses of one TTL for the proxy.
storage:
  size: 20Gi
  # By default, the cluster's.
  className: ""

# There is no memory limit, since memory grows with the window, by 2 bytes an ID.
resources:
  requests:
    cpu: 250m
    memory: 512Mi

serviceAccount:
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

# Kubernetes' own fields, which are passed on as they are.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# On OpenShift, which picks the IDs itself, set the three to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
