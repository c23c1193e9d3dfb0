{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "qhat.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "qhat.labels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 30s}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "qhat.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.prometheusRule.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- $served := printf "http://%s.%s.svc:9464/runbook" (include "qhat.name" .) .Release.Namespace }}
  {{- $runbook := .Values.prometheusRule.runbookUrl | default $served }}
  {{- .Files.Get "files/rules.yml" | replace "http://127.0.0.1:9464/runbook" $runbook | nindent 2 }}
{{- end }}
