apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # scaling.yaml sets the number of replicas.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      # On SIGTERM it hands its runs back within 5 s, and does not wait for them to end.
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
        - name: worker
          image: rlmd
          args: [worker]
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
          # It reports to Redis once its trial sandbox has passed. There is no liveness probe, since
          # the runs of a stalled worker go to another when their leases expire.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - redis-cli -u "$RLMD_REDIS_URL" smembers rlmd:workers | grep -qF "worker:`uname -n`-"
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          resources:
            requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}
            limits: {memory: 8Gi}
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
