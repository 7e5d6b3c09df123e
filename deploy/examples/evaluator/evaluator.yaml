apiVersion: apps/v1
kind: Deployment
metadata: {name: runscore-evaluator}
spec:
  # A poll may reach either replica. An evaluator that defers must share its jobs between them, or run as one.
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: runscore-evaluator}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-evaluator}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: evaluator
          image: runscore-evaluator
          ports: [{name: http, containerPort: 9000}]
          env:
            # Not optional here: without it the evaluator would answer anyone.
            - name: EVALUATOR_TOKEN
              valueFrom: {secretKeyRef: {name: runscore-evaluator, key: EVALUATOR_TOKEN}}
          livenessProbe: {httpGet: {path: /health, port: http}, initialDelaySeconds: 10, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: runscore-evaluator}
spec:
  selector: {app.kubernetes.io/name: runscore-evaluator}
  ports: [{name: http, port: 9000}]
