# Build and push the image, and put its name and tag in place of partition-lifecycle:VERSION. Then:
#   kubectl create configmap lifecycle --from-file=policies.yaml
#   kubectl create secret generic lifecycle --from-literal=LIFECYCLE_DSN=postgresql://...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lifecycle
spec:
  replicas: 1  # More are safe: each step happens once.
  selector:
    matchLabels: {app: lifecycle}
  template:
    metadata:
      labels: {app: lifecycle}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9187"
    spec:
      automountServiceAccountToken: false
      containers:
        - name: lifecycle
          image: partition-lifecycle:VERSION
          args: [serve, --listen, "0.0.0.0:9187"]
          envFrom:
            - secretRef: {name: lifecycle}
          ports:
            - {name: http, containerPort: 9187}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # The whole folder, since a subPath mount never sees a change.
            - {name: policies, mountPath: /etc/lifecycle, readOnly: true}
      volumes:
        - name: policies
          configMap: {name: lifecycle}
