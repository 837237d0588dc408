# A pod in one sandbox. make test-kubernetes runs this file with its own busybox image.
apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  runtimeClassName: runsc-c
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: prepare
      image: busybox
      command: [sh, -c, uname -sr > /site/index.html]
      volumeMounts: [{name: site, mountPath: /site}]
  containers:
    - name: web
      image: busybox
      command: [httpd, -f, -p, "8080", -h, /site]
      volumeMounts: [{name: site, mountPath: /site, readOnly: true}]
      readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
      resources:
        limits: {memory: 64Mi}
  volumes:
    - name: site
      emptyDir: {}
