{{/* It always contains "qhat", by which the alert QhatDown knows the job. */}}
{{- define "qhat.name" -}}
{{ contains "qhat" .Release.Name | ternary .Release.Name (printf "%s-qhat" .Release.Name) }}
{{- end }}

{{- define "qhat.labels" -}}
app.kubernetes.io/name: qhat
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "qhat.metadata" -}}
name: {{ include "qhat.name" . }}
labels:
  {{- include "qhat.labels" . | nindent 2 }}
{{- end }}
