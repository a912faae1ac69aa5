# Add this folder to an overlay's `resources`, beside the base, whose ConfigMap it reads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Leave out service-monitor.yaml if the cluster has no Prometheus Operator.
resources: [lookup.yaml, service-monitor.yaml]
labels:
  - pairs: {app.kubernetes.io/name: spamicity-lookup}
    includeSelectors: true
