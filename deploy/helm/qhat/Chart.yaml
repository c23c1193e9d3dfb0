apiVersion: v2
name: qhat
description: A streaming, drift-aware conformal monitor for Kafka and Prometheus
version: 0.1.0
appVersion: 0.1.0
