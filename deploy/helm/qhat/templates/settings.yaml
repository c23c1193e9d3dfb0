{{- range list "bootstrap" "predictions" "labels" "output" }}
{{- $_ := required (printf "set settings.%s" .) (get $.Values.settings .) }}
{{- end }}
{{- range list "sasl_password" "ssl_key_password" "registry_password" }}
{{- if hasKey $.Values.settings . }}
{{- fail (printf "settings.%s would land in a ConfigMap; use secret and settings.%s_file" . .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "qhat.metadata" . | nindent 2 }}
data:
  qhat.toml: |
    {{- range $key, $value := .Values.settings }}
    {{- if not (kindIs "invalid" $value) }}
    {{ toJson $key }} = {{ include "qhat.toml" $value }}
    {{- end }}
    {{- end }}
