# The Secret is left out on purpose: make it from secret.template.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [evaluator.yaml]
images:
  - name: runscore-evaluator
    newTag: 0.1.0
