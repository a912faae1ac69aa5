apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: spamicity-lookup
spec:
  replicas: 2
  serviceName: spamicity-lookup
  podManagementPolicy: Parallel
  template:
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lookup
          image: localhost/spamicity-serving
          args: [lookup, --store, /store]
          envFrom:
            - configMapRef: {name: spamicity}
            - secretRef: {name: spamicity-kafka, optional: true}
          ports:
            - {name: http, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          volumeMounts:
            - {name: store, mountPath: /store}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi} # Enough for 50 million hosts.
---
apiVersion: v1
kind: Service
metadata:
  name: spamicity-lookup
spec:
  ports:
    - {name: http, port: 9465, targetPort: http}
