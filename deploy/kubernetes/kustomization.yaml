apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [goddard.yaml]
images:
  # Put here the name and tag under which you pushed the image.
  - {name: goddard, newName: goddard, newTag: latest}
