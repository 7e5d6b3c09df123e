# Copy this to secret.yaml, which git ignores, and add the token. Runscore's services read the same Secret.
apiVersion: v1
kind: Secret
metadata: {name: runscore-evaluator}
stringData:
  EVALUATOR_ENDPOINT: http://runscore-evaluator:9000
  # The evaluator does not start until this is there. Make one with: openssl rand -hex 24
  # EVALUATOR_TOKEN: ...
