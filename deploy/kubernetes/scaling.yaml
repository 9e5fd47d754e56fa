apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  # An empty queue does not mean idle workers: they hold the runs that have left it.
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
    # One for each tenant, on the list rq:queue:runs-<tenant>.
    - type: redis
      metadata:
        address: redis.rlmd.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: rq:queue:runs-default
        listLength: "4" # Waiting runs for each worker.
