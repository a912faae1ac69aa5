apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: spamicity-lookup
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: spamicity-lookup}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
