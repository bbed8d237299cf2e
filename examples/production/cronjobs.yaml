# The secret `scoring` holds STORAGE, FEATURES, MLFLOW_TRACKING_URI and the store's credentials.
apiVersion: batch/v1
kind: CronJob
metadata: {name: score}
spec:
  schedule: "0 6 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2  # A second try goes on from the rows that the first had scored.
      podFailurePolicy:
        rules:  # A blocked date needs a person, so trying again would not help.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 4]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: score
              image: registry.example.com/scoring:1
              args: [run, --date, yesterday, --json]
              envFrom:
                - secretRef: {name: scoring}
              resources:
                requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext: {readOnlyRootFilesystem: true, runAsNonRoot: true}
              volumeMounts: [{name: tmp, mountPath: /tmp}]
          volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: morning-check}
spec:
  schedule: "0 8 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: status
              image: registry.example.com/scoring:1
              args: [status]
              envFrom:
                - secretRef: {name: scoring}
              securityContext: {readOnlyRootFilesystem: true, runAsNonRoot: true}
              volumeMounts: [{name: tmp, mountPath: /tmp}]
          volumes: [{name: tmp, emptyDir: {}}]
