{{/* It always contains "qhat", by which the alert QhatDown knows the job. */}}
{{- define "qhat.name" -}}
{{ contains "qhat" .Release.Name | ternary .Release.Name (printf "%s-qhat" .Release.Name) }}
{{- end }}

{{- define "qhat.account" -}}
{{ .Values.serviceAccount.name | default (ternary (include "qhat.name" .) "default" .Values.serviceAccount.create) }}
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

{{/* A value in TOML. Helm holds every number as a float, which toToml would write as 1.0, and toJson writes as 1. */}}
{{- define "qhat.toml" -}}
{{- if kindIs "map" . -}}
{{- $pairs := list -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $pairs = append $pairs (printf "%s = %s" (toJson $key) (include "qhat.toml" $value)) -}}
{{- end -}}
{{- end -}}
{{ printf "{%s}" (join ", " $pairs) }}
{{- else -}}
{{ toJson . }}
{{- end -}}
{{- end }}
