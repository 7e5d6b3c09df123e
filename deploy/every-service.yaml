# What the four Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: service
          ports: [{name: http, containerPort: 8080}]
          # DATABASE_URL, NATS_URL, ADMIN_KEY, SECRET_KEY, and any other setting.
          envFrom: [{secretRef: {name: runscore}}]
          env:
            - name: EVALUATOR_ENDPOINT
              valueFrom: {secretKeyRef: {name: runscore-evaluator, key: EVALUATOR_ENDPOINT, optional: true}}
            - name: EVALUATOR_TOKEN
              valueFrom: {secretKeyRef: {name: runscore-evaluator, key: EVALUATOR_TOKEN, optional: true}}
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 10}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
