apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rlmd
resources:
  - namespace.yaml
  - blobs.yaml
  - redis.yaml
  - api.yaml
  - worker.yaml
  - scaling.yaml
# Its name follows its content, so a change of settings replaces the pods.
configMapGenerator:
  - name: settings
    files: [rlmd.toml]
images:
  - name: rlmd
    newName: registry.invalid/rlmd # Where you pushed the image.
    newTag: your-tag
