apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  minReplicaCount: 1
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          policies:
            - {type: Pods, value: 2, periodSeconds: 60}
        # A worker that goes hands its runs back, and their cells run again elsewhere.
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    # Whichever asks for the most workers decides.
    - type: cpu
      metricType: Utilization
      # Of the two requested cores. A tenant whose runs are held back for another's sake keeps only
      # about one busy, and that must be enough to add a worker.
      metadata: {value: "40"}
    - type: memory
      metricType: Utilization
      metadata: {value: "70"}
    - type: redis
      metadata:
        address: redis.rlmd.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: rlmd:leases # A sorted set of the runs that workers hold.
        listLength: "24" # Three quarters of a worker's slots.
