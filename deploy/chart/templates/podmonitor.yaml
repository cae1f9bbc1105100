{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "seenlog.labels" . | fromJson) (default dict .Values.podMonitor.labels) | toJson }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{ include "seenlog.labels" . }}
  podMetricsEndpoints:
    - port: monitor
      # A pod that is replaced has another address. By its name, an alert can tell that it no longer answers.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
