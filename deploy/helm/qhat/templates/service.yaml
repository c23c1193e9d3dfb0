apiVersion: v1
kind: Service
metadata:
  {{- include "qhat.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a paused process is the one to look at
  selector:
    {{- include "qhat.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
