{{- include "seenlog.check" . -}}
{{- $labels := include "seenlog.labels" . -}}
{{- $files := include "seenlog.files" . | fromJson -}}
{{- $isRelay := eq .Values.mode "relay" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ .Release.Name }}-pods
  selector:
    matchLabels: {{ $labels }}
  {{- if $isRelay }}
  # A replica's stop gives the others new shards to warm. Only this policy waits for all of them before the next stop.
  podManagementPolicy: OrderedReady
  {{- else }}
  podManagementPolicy: Parallel
  {{- end }}
  # Long enough for a rebalance to show in every replica's readiness.
  minReadySeconds: 15
  updateStrategy:
    type: RollingUpdate
    # Without this, a pod that is deleted during a rollout may come back with the old values.
    rollingUpdate: {partition: 0}
  template:
    metadata:
      labels: {{ merge (fromJson $labels) (default dict .Values.podLabels) | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      automountServiceAccountToken: false
      # A Service whose name starts with "seenlog-" would set variables that seenlog reads.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "seenlog.graceSeconds" . }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $labels }}
        {{- end }}
      securityContext: {{ merge (dict) (default dict .Values.podSecurityContext) (dict "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
      containers:
        - name: seenlog
          image: {{ toJson .Values.image }}
          args: {{ include "seenlog.args" . }}
          env: {{ include "seenlog.env" . }}
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          ports:
            - {name: monitor, containerPort: 9464}
            {{- if not $isRelay }}
            - {name: http, containerPort: 8080}
            {{- end }}
          # Nothing answers during a replay or a migration, and seenlog exits if one fails. So this never gives up.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 1000000
          # /healthz passes during a restore and while Kafka is away, when a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if $isRelay }}
          # The relay takes no requests. Its readiness only holds back restarts and evictions, so one failure counts.
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1
          {{- else }}
          # /readyz fails on all proxies at once while Kafka is away. That would cut off the requests that
          # need no key, and those with one would lose their 503 and Retry-After.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          # Connections keep coming until every node has heard that the pod is stopping.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/seenlog}
            {{- if $files }}
            - {name: secrets, mountPath: /etc/seenlog, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $files }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $name, $file := $files }}
              - secret:
                  name: {{ toJson $file.secret.name }}
                  items:
                    - {key: {{ toJson $file.secret.key }}, path: {{ $name }}}
              {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ toJson . }}
        {{- end }}
        resources:
          requests:
            storage: {{ toJson .Values.storage.size }}
