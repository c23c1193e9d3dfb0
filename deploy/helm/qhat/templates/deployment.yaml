apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "qhat.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "qhat.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "qhat.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum | quote }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "qhat.account" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: qhat
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [run, --config, /etc/qhat/settings/qhat.toml, --metrics, "[::]:9464", --state-dir, /var/lib/qhat]
          env: {{ toJson .Values.env }}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/qhat/settings, readOnly: true}
            - {name: store, mountPath: /var/lib/qhat}
            - {name: temporary, mountPath: /tmp}
            {{- if .Values.secret }}
            - {name: secrets, mountPath: /etc/qhat/secrets, readOnly: true}
            {{- end }}
            {{- if .Values.files }}
            - {name: files, mountPath: /etc/qhat/files, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "qhat.name" . }}}
        - name: temporary
          emptyDir: {sizeLimit: 64Mi}
        - name: store
          {{- .Values.storeVolume | default (dict "emptyDir" (dict "sizeLimit" .Values.storeSize)) | toYaml | nindent 10 }}
        {{- with .Values.secret }}
        - name: secrets
          secret: {secretName: {{ quote . }}, defaultMode: 288}  # 0440
        {{- end }}
        {{- with .Values.files }}
        - name: files
          configMap: {name: {{ quote . }}}
        {{- end }}
