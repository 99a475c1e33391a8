# In place of the Deployment, with the same ConfigMap and Secret. Give the policy file the same schedule,
# since status and audit allow for it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lifecycle
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: lifecycle
              image: partition-lifecycle:VERSION
              args: [run-now]
              envFrom:
                - secretRef: {name: lifecycle}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: policies, mountPath: /etc/lifecycle, readOnly: true}
          volumes:
            - name: policies
              configMap: {name: lifecycle}
