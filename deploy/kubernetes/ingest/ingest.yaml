apiVersion: apps/v1
kind: Deployment
metadata:
  name: spamicity-ingest
spec:
  replicas: 2
  template:
    spec:
      # Stopping takes up to SPAMICITY_SHUTDOWN_TIMEOUT, 20 by default, and 3 seconds more.
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ingest
          image: localhost/spamicity
          args: [ingest]
          envFrom:
            - configMapRef: {name: spamicity}
            - secretRef: {name: spamicity-kafka, optional: true}
          ports:
            - {name: metrics, containerPort: 9466}
          # On another CPU than the builder's, the kernels are compiled first.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      # The state is kept in Kafka. This holds a copy, which a new pod reads again.
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: spamicity-ingest
spec:
  clusterIP: None
  ports:
    - {name: metrics, port: 9466, targetPort: metrics}
