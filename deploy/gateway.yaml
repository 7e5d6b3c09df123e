# An Ingress cannot route by method, and /events is both ingest's (POST) and query's (GET).
apiVersion: apps/v1
kind: Deployment
metadata: {name: runscore-gateway}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: runscore-gateway}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-gateway}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: caddy
          image: caddy:2-alpine
          env:
            - {name: INGEST, value: runscore-ingest 8080}
            - {name: QUERY, value: runscore-query 8080}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {tcpSocket: {port: http}}
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
          volumeMounts:
            - {name: config, mountPath: /etc/caddy, readOnly: true}
            - {name: scratch, mountPath: /data}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The image's program carries this capability, and cannot start without it.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
      volumes:
        - {name: config, configMap: {name: runscore-gateway}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: runscore}
spec:
  selector: {app.kubernetes.io/name: runscore-gateway}
  ports: [{name: http, port: 8080}]
