apiVersion: apps/v1
kind: Deployment
metadata:
  name: runscore-ingest
  labels: {app.kubernetes.io/part-of: runscore-services}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: runscore-ingest}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-ingest}}
    spec:
      containers:
        - name: service
          image: runscore
          command: [runscore, serve, ingest, --host, 0.0.0.0, --port, "8080"]
          resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runscore-scheduler
  labels: {app.kubernetes.io/part-of: runscore-services}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: runscore-scheduler}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-scheduler}}
    spec:
      # Safe to run many times at once. The other services are not ready until it has.
      initContainers:
        - name: migrate
          image: runscore
          command: [runscore, migrate]
          envFrom: [{secretRef: {name: runscore}}]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      containers:
        - name: service
          image: runscore
          command: [runscore, serve, scheduler, --host, 0.0.0.0, --port, "8080"]
          resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runscore-dispatcher
  labels: {app.kubernetes.io/part-of: runscore-services}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: runscore-dispatcher}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-dispatcher}}
    spec:
      containers:
        - name: service
          image: runscore
          command: [runscore, serve, dispatcher, --host, 0.0.0.0, --port, "8080"]
          resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runscore-query
  labels: {app.kubernetes.io/part-of: runscore-services}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: runscore-query}}
  template:
    metadata: {labels: {app.kubernetes.io/name: runscore-query}}
    spec:
      containers:
        - name: service
          image: runscore
          command: [runscore, serve, query, --host, 0.0.0.0, --port, "8080"]
          resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: runscore-ingest}
spec:
  selector: {app.kubernetes.io/name: runscore-ingest}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: runscore-query}
spec:
  selector: {app.kubernetes.io/name: runscore-query}
  ports: [{name: http, port: 8080}]
