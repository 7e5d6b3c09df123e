# The four services and their gateway. Postgres and NATS are yours to provide; see docs/how-to/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - services.yaml
  - gateway.yaml
patches:
  - path: every-service.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/part-of=runscore-services
configMapGenerator:
  - name: runscore-gateway
    files: [Caddyfile]
images:
  # Point this at the image that you built and pushed.
  - name: runscore
    newTag: 0.1.0
