apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: house-rules
policies: [../house-rules.yaml]
resources: [pods.yaml]
results:
  - policy: house-rules
    rule: name-a-team
    kind: Pod
    resources: [pinned]
    patchedResources: patched.yaml
    result: pass
  - policy: house-rules
    rule: pin-images
    kind: Pod
    resources: [pinned]
    result: pass
  - policy: house-rules
    rule: pin-images
    kind: Pod
    resources: [floating]
    result: fail
