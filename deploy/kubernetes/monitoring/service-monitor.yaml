apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: spamicity
spec:
  # The alerts and dashboards look for these names as `job`, whatever an overlay names a Service.
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [spamicity, spamicity-ingest, spamicity-lookup]
  endpoints:
    - {port: metrics, path: /metrics, interval: 15s}
    - {port: http, path: /metrics, interval: 15s} # The one port of `lookup`.
