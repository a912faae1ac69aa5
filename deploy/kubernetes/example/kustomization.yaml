# Copy this folder, and put in your own addresses. docs/deployment.md lists the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: spamicity
# Leave out ../ingest if you send host records and not pages.
resources: [../base, ../ingest, ../lookup]
components: [../monitoring]
images:
  - {name: localhost/spamicity, newName: registry.example/spamicity, newTag: 0.2.0}
  - {name: localhost/spamicity-serving, newName: registry.example/spamicity-serving, newTag: 0.2.0}
configMapGenerator:
  - name: spamicity
    behavior: merge
    literals:
      - SPAMICITY_BOOTSTRAP=kafka.example:9093
      - SPAMICITY_REGISTRY=s3://YOUR_BUCKET/models
      - SPAMICITY_PUSHGATEWAY=http://pushgateway.example:9091
