# The handler is the runtime's name in containerd's or CRI-O's config. make test-kubernetes applies this file.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: runsc-c
handler: runsc-c
# The Sentry and the network Gofer are counted to the pod, but to none of its containers.
overhead:
  podFixed:
    memory: 32Mi
