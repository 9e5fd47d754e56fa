apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: rlmd
          args: [api, --host, 0.0.0.0]
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - secretRef: {name: rlmd}
          env:
            - name: RLMD_CONFIG
              value: /etc/rlmd/rlmd.toml
            - name: RLMD_API_KEY # Required, or each pod would make a key of its own.
              valueFrom:
                secretKeyRef: {name: rlmd, key: RLMD_API_KEY}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: rlmd, key: REDIS_PASSWORD}
            - name: RLMD_REDIS_URL
              value: redis://default:$(REDIS_PASSWORD)@redis:6379
          # A pod joins once everything answers, and then stays in: with no worker it can still
          # queue runs and give results, and with no Redis it can say so. Full storage does not keep
          # it out, since deleting goes through it.
          startupProbe:
            httpGet: {path: "/readyz?room=false", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # Time for the Service to stop sending it requests.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/rlmd, readOnly: true}
            - {name: blobs, mountPath: /blobs}
            - {name: data, mountPath: /var/lib/rlmd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: settings}}
        - {name: blobs, persistentVolumeClaim: {claimName: blobs}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: api}
