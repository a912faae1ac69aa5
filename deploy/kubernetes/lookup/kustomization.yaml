# An overlay lists this folder beside the base, whose ConfigMap it reads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [lookup.yaml]
labels:
  - pairs: {app.kubernetes.io/name: spamicity-lookup}
    includeSelectors: true
